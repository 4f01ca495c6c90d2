from pathlib import Path

import pytest

from gabora.io.label_tables import Entry, read_label_table

ROOT = Path("clips")
EXPECTED = [
    Entry(ROOT / "a/1.wav", "grünfink", "007", None, 0.5, 1.25),
    Entry(ROOT / "2.wav", "NA", "7", None, 0, None),
]
PLAIN = "path,label,group,start,end\na/1.wav,grünfink,007,0.5,1.25\n2.wav,NA,7,,\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return read_label_table(tmp_path / "labels.csv", ROOT)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN, "utf-8"),
        (PLAIN.replace("\n", "\r\n").replace("/", "\\"), "utf-8-sig"),
        (PLAIN.replace(",", "\t"), "utf-16"),
        (PLAIN.replace(",", ";").replace(".5", ",5").replace(".25", ",25"), "cp1252"),
        ("Survey of 2024\n\n" + PLAIN.replace(",", ", ") + "\n,,,,\n# checked\n" + PLAIN.split()[0], "utf-8"),
        (
            'Speaker,"Begin Time (s)",End (s),x,File Name,Class\n007,.5,1.25,"a\nb",a/1.wav,grünfink\n7,,,,2.wav,NA',
            "utf-8",
        ),
        ("file,label,group,start_ms,end_ms\na/1.wav,grünfink,007,500,1250\n2.wav,NA,7\n", "utf-8"),
    ],
)
def test_tables_as_people_save_them_give_the_same_clips(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == EXPECTED


def test_ravens_times_run_through_all_its_files_and_the_offset_places_them_in_one(tmp_path):
    rows = "\n1.5\t2\ta.wav\t1.5\twren\n603\t604.25\tb.wav\t3\ttit"
    entries = read(tmp_path, "Begin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tAnnotation" + rows)
    assert [(entry.path.name, entry.start, entry.end) for entry in entries] == [("a.wav", 1.5, 2), ("b.wav", 3, 4.25)]
    assert read(tmp_path, "start\tend\tfile\tfile_offset\tlabel" + rows)[1].start == 603


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.wav,dog\n", "No line names a path and a label"),
        ("path,label\n", "no rows"),
        ("path,label\na.wav,dog\nb.wav,\n", "Line 3 has no label"),
        ("path,label,group\na.wav,dog,x\nb.wav,cat\n", "Line 3 has no group"),
        ("path,label\na.wav,dog, small\n", "Line 2 has more cells"),
        ('path,label\na.wav,"dog\nb.wav,cat\n', "end of data"),
        ("path,label,start\na.wav,dog,1\n", "both a start and an end"),
        ("path,label,start,end\na.wav,dog,2,1\n", "Line 2 runs from 2 to 1 s"),
        ("path,label,start,end\na.wav,dog,,1\nb.wav,cat,0,1\n", "Line 2 runs from nan"),
        ("path,label,start,end\na.wav,dog,0,soon\n", "'soon' at line 2"),
        ("path,label,start_sample,end_sample\na.wav,dog,0,99\n", "'start_sample' is not understood"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)
