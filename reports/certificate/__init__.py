"""certificate.html and certificate.pdf.

`verify` draws both again and compares the bytes, so they depend only on the certificate and on
what `fingerprint` covers.
"""

from runparity import Certificate

from .._templates import fill, source
from .._text import readable_time
from ._blocks import INK, QUIET, RULE, WIDTH
from ._content import blocks, title
from ._fingerprint import fingerprint

__all__ = ["fingerprint", "html", "pdf"]


def html(certificate: Certificate) -> str:
    shown = [(type(block).__name__, block) for block in blocks(certificate)]
    look = {"width": WIDTH, "ink": INK, "quiet": QUIET, "rule": RULE}
    style = source("certificate.css")
    return fill("certificate.html", title=title(certificate), blocks=shown, style=style, **look)


def pdf(certificate: Certificate) -> bytes:
    from ._pdf import render

    return render(title(certificate), readable_time(certificate.issued), blocks(certificate))
