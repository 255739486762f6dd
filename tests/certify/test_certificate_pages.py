import html
import re

import pytest
from runparity.reports import certificate as pages

from runparity import Certificate
from runparity._certify.certificate import Waiver

pdfium = pytest.importorskip("pypdfium2")

MARKUP = "</td><script>alert(1)</script> (a\\b) é"


def stated(bundle):
    return Certificate.model_validate_json((bundle / "certificate.json").read_bytes())


def pdf_pages(certificate):
    document = pdfium.PdfDocument(pages.pdf(certificate))
    return [" ".join(page.get_textpage().get_text_range().split()) for page in document]


def html_text(certificate):
    body = pages.html(certificate).partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def test_the_verdict_and_the_system_come_first_and_the_rest_in_order(honest):
    certificate = stated(honest)
    first, *rest = pdf_pages(certificate)
    cpu = certificate.system.environment["hardware"]["cpu"]
    for text in (first, html_text(certificate).partition("Coverage")[0]):
        assert "Conformant faulty on small@1: 2 of 2 rows pass." in text
        assert " ".join(cpu.split()) in text
        assert certificate.signer.fingerprint in text
    for text in (" ".join(rest), html_text(certificate)):
        assert re.search("Coverage.*Accuracy.*1 = limit.*Failures None.*Waivers None", text)


@pytest.mark.parametrize("execution", ["emulated", "simulated"])
def test_no_page_of_a_run_without_hardware_reads_as_a_certificate(failing, execution):
    certificate = stated(failing)
    certificate.execution = execution
    first, *rest = pdf_pages(certificate)
    for text in (first, html_text(certificate)):
        assert f"({execution}) NOT A HARDWARE CERTIFICATE" in text
        assert "conformance certificate" not in text
    assert all("not a hardware certificate" in page for page in rest)


def test_failures_and_waivers_are_printed_whole_and_stay_text(failing):
    certificate = stated(failing)
    reason = f"{MARKUP} 精度 {'word ' * 380}end"
    certificate.waivers = [Waiver(rows=[certificate.rows[0].id], reason=reason)] * 4
    certificate.rows[0].family = certificate.runner = MARKUP
    in_pdf = " ".join(pdf_pages(certificate))
    for text in (in_pdf, html_text(certificate)):
        assert "mismatch tiny 21 of 21 wrong" in text
        assert MARKUP in text
        assert text.count("word") == 4 * 380
    assert "\\u7cbe\\u5ea6" in in_pdf
    assert "精度" in html_text(certificate)
    assert "<script" not in pages.html(certificate)


def test_a_wordy_system_still_fits_page_one_and_no_text_leaves_a_page(failing):
    certificate = stated(failing)
    wordy = {f"key{n}": "W" * 300 for n in range(30)}
    certificate.system.environment.update(hardware=wordy, details=wordy, options=wordy)
    certificate.rows = [
        certificate.rows[0].model_copy(update={"family": f"f{n}"}) for n in range(26)
    ]
    assert "Tested with" in pdf_pages(certificate)[0]
    for page in pdfium.PdfDocument(pages.pdf(certificate)):
        text = page.get_textpage()
        boxes = [text.get_rect(index) for index in range(text.count_rects())]
        assert all(left > 40 and right < 556 and bottom > 20 for left, bottom, right, _ in boxes)
