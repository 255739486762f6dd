import html
import os
import re
import subprocess
import sys

import pytest
from runparity.reports import certificate as pages

from runparity import Certificate
from runparity._certify.certificate import Waiver

pdfium = pytest.importorskip("pypdfium2")

MARKUP = "</td><script>alert(1)</script> <b>&amp;</b> (a\\b) é"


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
    certificate.waivers = [Waiver(rows=["*"], reason="W" * 99 + "\N{SOFT HYPHEN}" + "W" * 99)]
    certificate.rows = [
        certificate.rows[0].model_copy(update={"family": f"f{n}"}) for n in range(26)
    ]
    assert "Tested with" in pdf_pages(certificate)[0]
    for page in pdfium.PdfDocument(pages.pdf(certificate)):
        text = page.get_textpage()
        boxes = [text.get_rect(index) for index in range(text.count_rects())]
        assert all(left > 40 and right < 556 and bottom > 20 for left, bottom, right, _ in boxes)


@pytest.mark.parametrize("lines", [[1] * 120, [1, 200], *([1, n] for n in range(70, 76))], ids=sum)
def test_a_long_table_has_its_headings_once_on_each_page(failing, lines):
    """Some 72 lines fill a page."""
    certificate = stated(failing)
    certificate.waivers = [Waiver(rows=["Q" * 20] * n, reason="Known") for n in lines]
    waivers = [page for page in pdf_pages(certificate) if "Q" * 20 in page]
    assert len(waivers) > 1
    assert [page.count("No. Rows Excuses") for page in waivers] == [1] * len(waivers)
    assert "".join(waivers).count("Q" * 20) == sum(lines)


def test_the_pages_are_numbered(honest):
    texts = pdf_pages(stated(honest))
    assert all(f"{number} / {len(texts)}" in text for number, text in enumerate(texts, 1))


def printed_elsewhere(statement, *arguments, **variables):
    program = f"import sys; from runparity.reports import certificate as pages; {statement}"
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.check_output(command, env=os.environ | variables)


def test_only_the_pdf_loads_its_library_and_no_clock_enters_its_bytes(honest):
    drawn = printed_elsewhere(
        "stated = pages.Certificate.model_validate_json(open(sys.argv[1], 'rb').read());"
        "pages.html(stated), pages.fingerprint('certificate.html');"
        "assert 'reportlab' not in sys.modules;"
        "code = pages.fingerprint('certificate.pdf').encode();"
        "sys.stdout.buffer.write(code + pages.pdf(stated))",
        honest / "certificate.json",
        SOURCE_DATE_EPOCH="86400",
        TZ="Asia/Tokyo",
        PYTHONHASHSEED="7",
    )
    issued = (honest / "certificate.pdf").read_bytes()
    assert drawn == pages.fingerprint("certificate.pdf").encode() + issued


def test_other_settings_of_the_library_are_other_drawing_code():
    other = printed_elsewhere("print(pages.fingerprint('certificate.pdf'))", RL_pdfMultiLine="1")
    assert other.decode().strip() != pages.fingerprint("certificate.pdf")
