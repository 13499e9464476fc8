import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxlab.core import Block, InputError, Prompt, Reply, ToolCall, Usage
from ctxlab.strategies.memory import TOOL_EXAMPLE, Memory, with_memory_tools
from ctxlab.strategies.tool_loop import run_tools


def python(code, *arguments):
    opening = "import sys; from ctxlab.strategies.memory import Memory; memory = Memory(sys.argv[1])\n"
    return subprocess.Popen([sys.executable, "-c", opening + code, *map(str, arguments)], stdout=subprocess.PIPE)


def test_notes_survive_a_killed_process(tmp_path):
    python("import os; memory.write('Pallet limit', 'It is 14.'); os._exit(1)", tmp_path).communicate()
    shown, _ = python("print(memory.index().text); print(memory.read('pallet  LIMIT'))", tmp_path).communicate()
    assert shown.decode().splitlines() == ["Notes in memory, newest first:", "- pallet limit", "It is 14."]
    assert (tmp_path / "pallet limit.md").read_text() == "It is 14.\n"


def test_processes_that_append_to_one_note_lose_nothing(tmp_path):
    code = "for n in range(40): memory.write('log', f'{sys.argv[2]}{n}', append=True)"
    for writer in [python(code, tmp_path, letter) for letter in "abc"]:
        writer.communicate()
    assert sorted(Memory(tmp_path).read("log").split()) == sorted(f"{w}{n}" for w in "abc" for n in range(40))


def test_eight_writers_and_a_file_deleted_by_hand(tmp_path):
    def write(number):
        Memory(tmp_path).write(f"note {number}", f"body {number}")
        Memory(tmp_path).write("all", str(number), append=True)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(250)))
    (tmp_path / "note 7.md").unlink()
    notes = Memory(tmp_path).notes()
    assert sorted(map(int, notes.pop("all").split())) == list(range(250))
    assert notes == {f"note {n}": f"body {n}" for n in range(250) if n != 7}
    assert "- note 7" not in Memory(tmp_path).index(300).text.splitlines()
    assert not list(tmp_path.glob("*.partial"))


def test_a_capped_index_keeps_the_newest_and_names_the_rest(tmp_path):
    memory = Memory(tmp_path)
    for name in "edcbae":
        memory.write(name, f"The text of {name}")
    assert memory.index(2, preview_chars=8).text.splitlines()[1:] == [
        "- e: The text...",
        "- a: The text...",
        "Older notes left out of this list (3): b; c; d.",
    ]
    assert "(3): b; 2 not named here" in memory.index(2, max_left_out=1).text
    with pytest.raises(InputError, match="at least 1"):
        memory.index(0)


def test_no_name_leaves_the_folder_or_takes_another_note(tmp_path):
    memory = Memory(tmp_path / "memory")
    names = ["../spare", "spare", str(tmp_path / "x").casefold()[-60:], "..\\spare", "..", ".lock", "c++", "c#", "%2e"]
    for name in [*names, "棚の上限"]:
        memory.write(name, f"about {name}")
    assert [path.name for path in tmp_path.iterdir()] == ["memory"]
    assert memory.notes() == {name: f"about {name}" for name in [*names, "棚の上限"]}


def test_links_are_neither_read_nor_written_through(tmp_path):
    (tmp_path / "outside.md").write_text("private")
    memory = Memory(tmp_path / "memory")
    memory.folder.mkdir()
    (memory.folder / "link.md").symlink_to(tmp_path / "outside.md")
    assert (memory.read("link"), memory.read("../outside"), memory.names()) == (None, None, [])
    memory.write("link", "mine")
    assert (memory.read("link"), (tmp_path / "outside.md").read_text()) == ("mine", "private")


def test_a_file_written_by_hand_is_a_note(tmp_path):
    (tmp_path / "Depot v1.2.md").write_bytes(b"\xef\xbb\xbfOpens at 6.\r\n")
    memory = Memory(tmp_path)
    memory.write("depot v1.2", "Shuts at 9.", append=True)
    assert memory.notes() == {"depot v1.2": "Opens at 6.\nShuts at 9."}
    memory.delete("Depot v1.2")
    assert memory.index().text == "There are no notes in memory yet."


@pytest.mark.parametrize("name", ["", "  ", "x" * 300])
def test_unusable_names_are_refused(tmp_path, name):
    with pytest.raises(InputError, match="a few words"):
        Memory(tmp_path).write(name, "text")


def test_a_model_saves_corrects_finds_and_reads(tmp_path):
    calls = [
        ("save_memory", {"note": "pallet limit: 12 crates"}),
        ("save_memory", {"note": "Pallet limit: now 14 crates"}),
        ("save_memory", {"note": "The van leaves at 7:40."}),
        ("save_memory", {"note": " "}),
        ("read_memory", {"name": "how many crates"}),
        ("read_memory", {"name": "pallet limit"}),
    ]

    class Scripted:
        def generate(self, prompt):
            if not calls:
                return Reply((Block("reply", "14", role="assistant"),), Usage())
            call = ToolCall(str(len(calls)), *calls.pop(0))
            return Reply((Block("call", role="assistant", call=call),), Usage(), "tool_use")

    memory = Memory(tmp_path)
    _, conversation = run_tools(Scripted(), with_memory_tools([memory.index(), Block("q", "?")]), memory.handlers())
    results = [(block.text, block.is_error) for block in conversation if block.result_of]
    assert [failed for _, failed in results] == [False, False, False, True, True, False]
    assert results[-2:] == [("No note has that name. These match: pallet limit.", True), ("now 14 crates", False)]
    assert memory.read("the van leaves at 7:40") == "The van leaves at 7:40."
    Prompt(TOOL_EXAMPLE).check_exchanges()


def test_a_known_note_needs_no_listing_and_an_index_needs_one(tmp_path, monkeypatch):
    memory, listings, scandir = Memory(tmp_path), [], os.scandir
    for name in "abc":
        memory.write(name, name)
    monkeypatch.setattr(os, "scandir", lambda folder: listings.append(folder) or scandir(folder))
    memory.write("A", "more", append=True)
    assert (memory.read("a"), len(listings)) == ("a\nmore", 0)
    assert "- b: b" in memory.index(preview_chars=9).text and len(listings) == 1


def test_of_two_files_for_one_name_every_call_takes_the_same(tmp_path):
    memory = Memory(tmp_path)
    memory.write("v1.2", "saved")
    (tmp_path / "v1.2.md").write_text("by hand")
    assert (memory.read("v1.2"), memory.notes()) == ("saved", {"v1.2": "saved"})
