import gzip
import io

import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from ctxlab.core import InputError
from ctxlab.tasks.dataset import Document
from ctxlab.tasks.load import load
from ctxlab.tasks.readers import files, folder


def pdf(*pages, password=None):
    def names(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = pypdf.PdfWriter()
    for text in pages:
        page = writer.add_blank_page(200, 200)
        font = names(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
        page[NameObject("/Resources")] = names(Font=names(F1=font))
        content = DecodedStreamObject()
        content.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    buffer = io.BytesIO()
    writer.write(buffer)
    return buffer.getvalue()


def test_each_file_is_read_or_listed_with_its_reason(write, tmp_path):
    write("help/shed.MD", "\ufeff# The shed\r\n\r\nThe code is 5821.\r\n")
    write("gate.txt", "The gate is blue.")
    write("pond.pdf", pdf("The pond is deep.", ""))
    reasons = {
        ".git": "hidden",
        "broken.pdf": "damaged",
        "empty.md": "empty",
        "latin.txt": "UTF-8",
        "locked.pdf": "encrypted",
        "loop": "link",
        "photo.png": "unsupported",
        "pond.pdf": "no text on page 2",
        "scan.pdf": "scanned",
    }
    write(".git/notes.md", "Private.")
    write("broken.pdf", "%PDF-1.4 and no more")
    write("empty.md", " \n")
    write("latin.txt", "café".encode("cp1252"))
    write("locked.pdf", pdf("Secret.", password="shed"))
    (tmp_path / "loop").symlink_to(tmp_path)
    write("photo.png", b"\x89PNG")
    write("scan.pdf", pdf(""))
    dataset = load(corpus=tmp_path)
    assert dataset.documents == (
        Document("gate.txt#1", "The gate is blue.", "gate", source="gate.txt"),
        Document("help/shed.MD#1", "# The shed\n\nThe code is 5821.", "The shed", source="help/shed.MD"),
        Document("pond.pdf#1", "The pond is deep.", "pond", source="pond.pdf"),
    )
    for line, (name, reason) in zip(dataset.skipped, reasons.items(), strict=True):
        assert line.startswith(f"{name}: ") and reason in line


def test_html_keeps_words_whole_and_cells_apart(write):
    page = """<head><title>Plans</title><style>p {}</style><nav>Home</nav><!-- draft -->
        <p>The <b>Pro</b>fessional
        plan &amp; more.<script>track()</script></p><p hidden>Old price</p>
        <table><tr><td>12</td> <td>5</td></tr><tr><td>a</td><td>b</td></tr></table><pre>x:\n  y</pre>"""
    [document] = load(write("plans.html", page)).documents
    assert (document.title, document.text) == ("Plans", "The Professional plan & more.\n\n12 | 5\na | b\n\nx:\n  y")


@pytest.mark.parametrize("text", ["A sentence of some length. " * 40, "倉庫は青い" * 200])
def test_chunks_fit_and_lose_nothing(write, text):
    documents = load(write("a.txt", text), chunk_chars=100).documents
    assert max(len(document.text) for document in documents) <= 100
    assert "".join(document.text for document in documents).replace(" ", "") == text.replace(" ", "")


def test_a_heading_stays_with_its_text(write):
    documents = load(write("a.md", "# Shed\n\n" + "The code is long. " * 20), chunk_chars=100).documents
    assert documents[0].text.startswith("# Shed\n\nThe code")


def test_ids_are_short_and_do_not_move_when_files_are_added(write, tmp_path):
    write("policies/2024/Refunds and returns (final).md", "Thirty days.")
    [before] = load(tmp_path).documents
    write("policies/2023/Refunds and returns (final).md", "Ten days.")
    added, after = load(tmp_path).documents
    assert before == after
    assert added.id != after.id
    assert len(after.id) <= 26


def test_a_folder_with_nothing_readable_says_why(write, tmp_path):
    write("a.docx", b"PK")
    with pytest.raises(InputError, match=r"(?s)no readable.*a\.docx: is of an unsupported type"):
        load(tmp_path)


def test_limits(write, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    for path in (write("big.txt", "x" * 1001), write("big.jsonl.gz", gzip.compress(b" " * 1001))):
        with pytest.raises(InputError, match="past the limit"):
            load(path)
    monkeypatch.setattr(folder, "MAX_FILES", 1)
    with pytest.raises(InputError, match="limit of 1 files"):
        load(tmp_path)


def test_a_cut_download_is_named(write):
    with pytest.raises(InputError, match=r"q\.jsonl\.gz: not a whole gzip file"):
        load(write("q.jsonl.gz", gzip.compress(b"{}")[:-6]))
