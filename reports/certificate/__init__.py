"""certificate.html and certificate.pdf.

`verify` draws both again and compares the bytes, so they depend on the certificate alone, and a
change to either is a change to the bundle's format.
"""

from runparity import Certificate

from .._templates import fill, source
from ._content import blocks, title


def html(certificate: Certificate) -> str:
    shown = [(type(block).__name__, block) for block in blocks(certificate)]
    return fill(
        "certificate.html", title=title(certificate), blocks=shown, style=source("certificate.css")
    )


def pdf(certificate: Certificate) -> bytes:
    from ._pdf import render

    return render(title(certificate), blocks(certificate))
