"""The file of certificates that the user trusts for a remote."""

from __future__ import annotations

import os
import re
from binascii import a2b_base64
from collections.abc import Mapping
from ipaddress import ip_address
from typing import NamedTuple

from snapcache.team.address import S3, Address
from snapcache.team.errors import RemoteError

SYSTEM_VARIABLE, AWS_VARIABLE = "SSL_CERT_FILE", "AWS_CA_BUNDLE"
_MAX_SIZE = 8 << 20
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----", re.A)
# What stands before the length of such a name, in DER.
_DNS_NAME, _IP_ADDRESS, _COMMON_NAME = b"\x82", b"\x87", b"\x55\x04\x03\x0c"


class Authorities(NamedTuple):
    """`variable` names the file, or would if `path` were not empty."""

    variable: str
    path: str

    def certificates(self) -> list[str]:
        """In PEM, without a byte order mark or whatever else stands around them."""
        if not self.path:
            return []
        try:
            with open(self.path, "rb") as file:
                data = file.read(_MAX_SIZE + 1)
        except OSError as error:
            raise self.unusable(str(error.strerror).lower()) from None
        if len(data) > _MAX_SIZE:
            raise self.unusable(f"it is larger than {_MAX_SIZE >> 20} MiB")
        if not (found := _CERTIFICATE.findall(data.decode("latin-1"))):
            raise self.unusable("it holds no certificate")
        return found

    def names_host(self, host: str) -> bool:
        """Whether one of them is the server's own, as far as a search of their bytes can tell."""
        try:
            name = ip_address(host).packed
            sought = [_IP_ADDRESS + bytes([len(name)]) + name]
        except ValueError:
            names = (host.encode()[:127], f"*.{host.partition('.')[2]}".encode()[:127])
            sought = [tag + bytes([len(n)]) + n for n in names for tag in (_DNS_NAME, _COMMON_NAME)]
        try:
            found = [a2b_base64(text.split("-----")[2]) for text in self.certificates()]
        except ValueError:
            raise self.unusable("a certificate in it is damaged") from None
        return any(name in certificate for certificate in found for name in sought)

    def unusable(self, cause: str) -> RemoteError:
        return RemoteError(
            f"can't be checked against {self.path} ({cause}); "
            f"{self.variable} must name a file of certificates in PEM"
        )


def authorities_of(address: Address, environment: Mapping[bytes, bytes]) -> Authorities:
    is_amazons = address.scheme == S3 and environment.get(AWS_VARIABLE.encode())
    variable = AWS_VARIABLE if is_amazons else SYSTEM_VARIABLE
    return Authorities(variable, os.fsdecode(environment.get(variable.encode(), b"")))
