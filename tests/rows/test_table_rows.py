import pytest

from decision_ledger.rows.lines import MAX_TEXT


def test_cells_stay_as_written(read):
    assert read('id,text,paid\n007, two  spaces ,1.50\n1e3,"a ""b""\r\nc",NULL\n3,5" nail,\n') == {
        2: {"id": "007", "text": " two  spaces ", "paid": "1.50"},
        3: {"id": "1e3", "text": 'a "b"\r\nc', "paid": "NULL"},
        4: {"id": "3", "text": '5" nail', "paid": ""},
    }


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("2,secret,too,many", "it has 4 cells and the header names 3"),
        ("2,secret, shifted,", "it has 4 cells and the header names 3"),
        ("secret", "it has 1 cell"),
        ('2,"secret,x', "a quote is not closed"),
        ('2,"a "secret" b",x', "not doubled"),
        ("\ufeffid,text,tag", "repeats the header"),
        ("Total,,12.50", "totals"),
        ("---,---,---", "a rule"),
    ],
)
def test_a_bad_row_is_reported_and_reading_goes_on(read, line, reason):
    rows = read(f'id,text,tag\n1,a,x\n{line}\n3,c,x\n4,"d, e",x\n')
    bad = rows.pop(3)
    assert reason in bad
    assert "secret" not in bad
    assert {number: row["text"] for number, row in rows.items()} == {2: "a", 4: "c", 5: "d, e"}


def test_a_quote_left_open_to_the_end_costs_one_row(read):
    rows = read('id,text\n1,"open\n' + "2,b\n" * 500)
    assert "not closed" in rows.pop(2)
    assert rows == {number: {"id": "2", "text": "b"} for number in range(3, 503)}


def test_a_quote_closed_by_a_later_inch_mark_is_reported(read):
    rows = read('id,text\n1,"open\n2,b\n3,a screen of 24"\n4,d\n')
    assert "2 more line(s) that look like rows" in rows[2]
    assert rows[3] == {"id": "4", "text": "d"}


@pytest.mark.parametrize("text", ["Hello,\nI paid 1,000\nThanks, Ann", "Hi\nI paid 1,000", "a\n\nb"])
def test_a_letter_in_a_cell_is_not_mistaken_for_rows(read, text):
    assert read(f'id,text\n1,"{text}"\n2,b\n') == {2: {"id": "1", "text": text}, 3: {"id": "2", "text": "b"}}


@pytest.mark.parametrize("text", ["Hello, there\nThanks", "Hello,\nThanks", "I paid 1,000\nThanks"])
@pytest.mark.parametrize("label", ["refund", ""])
def test_nor_is_a_letter_in_the_first_column(read, text, label):
    assert read(f'text,label\n"{text}",{label}\n') == {2: {"text": text, "label": label}}


def test_a_quote_left_open_in_the_first_column_is_reported(read):
    assert "look like rows" in read('text,label\n"open,refund\nb,other\n24",product\n')[2]


def test_the_rest_of_a_broken_cell_is_not_read_as_rows(read):
    rows = read('id,text\n1,"It said "soon" and\nwell, nothing came\nbye,now"\n2,b\n')
    assert [rows[number][:4] for number in (2, 3, 4)] == ["bad:"] * 3
    assert rows[5] == {"id": "2", "text": "b"}


def test_lines_joined_by_quotes_in_one_column_are_noted(saved):
    file = saved('text\nfirst\n"open\nsecond\n24"\n')
    assert [row.value["text"] for row in file] == ["first", "open\nsecond\n24"]
    assert "first: row 3" in file.notes[0]


def test_a_row_that_ends_early_is_padded_with_a_note(saved):
    file = saved("id,text,tag\n1,a,x\n2,b\n")
    assert [row.value["tag"] for row in file] == ["x", ""]
    assert "first: row 3" in file.notes[0]


def test_late_text_under_no_header_is_not_dropped(read):
    rows = read("id,,text\n" + "1,,a\n" * 150 + "2,late,b\n")
    assert rows[152] == "bad: it has text in column 2, which has no header"


def test_a_big_cell_is_read(read):
    assert read(f"id,text\n1,{'x' * 900_000}\n") == {2: {"id": "1", "text": "x" * 900_000}}


@pytest.mark.parametrize("length", [1_100_000, MAX_TEXT - 3, MAX_TEXT + 10])
def test_a_row_over_the_limit_is_bad(read, length):
    rows = read(f"id,text\r\n1,{'x' * length}\r\n2,b\r\n", delimiter=",")
    assert rows == {2: "bad: it is larger than 1 MiB", 3: {"id": "2", "text": "b"}}
