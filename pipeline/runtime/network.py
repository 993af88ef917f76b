"""Explaining a failed connection whose cause is a proxy or a certificate."""

import ssl

import requests

from pipeline.runtime.errors import chain

CERTIFICATE = (
    "its certificate is not trusted, so if your network inspects HTTPS, point REQUESTS_CA_BUNDLE "
    "at that network's certificate"
)
INSECURE = "no secure connection"
PROXY = "the proxy did not let us through, so check HTTPS_PROXY and HTTP_PROXY"


def obstacle(error: BaseException) -> str | None:
    """Returns the cause in words if it is a proxy or a secure connection, or else None."""
    if isinstance(error, requests.exceptions.ProxyError | requests.exceptions.InvalidProxyURL):
        return PROXY
    if not isinstance(error, requests.exceptions.SSLError):
        return None
    is_untrusted = any(isinstance(cause, ssl.SSLCertVerificationError) for cause in chain(error))
    return CERTIFICATE if is_untrusted else INSECURE
