"""What a forger does to a bundle."""

import json

from runparity import Certificate
from runparity._certify import evidence
from runparity._certify.folder import read_bundle
from runparity._certify.pages import draw_report
from runparity._certify.signing import PrivateKey, statement_of


def reseal(bundle, key=None, redraw=True):
    certificate = Certificate.model_validate_json((bundle / evidence.CERTIFICATE).read_bytes())
    for name in evidence.REPORTS if redraw else ():
        (bundle / name).write_bytes(draw_report(name, certificate))
    statement = statement_of(read_bundle(bundle), certificate)
    (bundle / evidence.STATEMENT).write_bytes(statement)
    if key:
        (bundle / evidence.ENVELOPE).write_bytes(PrivateKey(key).envelope(statement))


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def claim_conformance(bundle):
    def change(certificate):
        certificate.update(verdict="conformant", headline="conformant")
        for row in certificate["rows"]:
            row.update(state="pass", faults=[])

    edit(bundle / evidence.CERTIFICATE, change)


def say_pass(trial):
    for result in (trial["cell"], *trial["cell"]["vectors"]):
        result.update(status="pass", kind=None, message="")


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)
