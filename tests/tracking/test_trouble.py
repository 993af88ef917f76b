import socket
import threading

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from pipeline.tracking.trouble import insisting


def test_a_write_that_is_cut_off_is_sent_again():
    def serve():
        for reply in (b"", b"", b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}"):
            with server.accept()[0] as connection:
                while not connection.recv(9999).endswith(b"}"):
                    pass
                connection.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        client = MlflowClient(f"http://127.0.0.1:{server.getsockname()[1]}")
        with pytest.raises(MlflowException, match="Connection aborted"):
            client.create_experiment("by itself")
        assert insisting(client.create_experiment, "insisting") == ""
