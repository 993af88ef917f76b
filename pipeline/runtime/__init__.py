"""What every part needs: errors, progress, interrupts, processes, and safe text."""
