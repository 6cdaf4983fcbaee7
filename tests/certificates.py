"""A private certificate authority, made with the openssl commands of docs/deployment.md."""

import subprocess

_NEW_KEY = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]


class Authority:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self.cert, self.key = self._make("ca", "-addext", "keyUsage=critical,keyCertSign")

    def issue(self, name, alternative_name="IP:127.0.0.1"):
        """The files of a certificate and its key."""
        extensions = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={alternative_name}"]
        return self._make(name, "-CA", self.cert, "-CAkey", self.key, *extensions)

    def mosquitto_config(self, alternative_name="IP:127.0.0.1"):
        cert, key = self.issue("broker", alternative_name)
        return f"cafile {self.cert}\ncertfile {cert}\nkeyfile {key}\n"

    def _make(self, name, *options):
        cert, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        command = [*_NEW_KEY, "-subj", f"/CN={name}", "-keyout", key, "-out", cert, *options]
        subprocess.run(command, check=True, capture_output=True)
        return cert, key
