import pytest

from bitexact_cli.errors import CommandError
from bitexact_cli.expected_runs import read_expected
from bitexact_cli.text_files import read_text

IDS = ["job-1", "007", "job.3"]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("job-1\n007\njob.3", None),
        ("job-1\r007\r\r job.3\u00a0\rjob-1\r", None),
        ('Runs for March\n\nRun ID\n"job-1",\n="007",\n,\njob.3,\n', None),
        ("Runs for March\n\njob-1\n'007\njob.3\n", None),
        (" run_id \n--------\n job-1\n 007\n job.3\n(3 rows)\n", None),
        ('note,run_id\n"a, ""b""\nc",job-1\n,007\nx,job.3\n', "run_id"),
        ("sep=;\nRun ID\n;;\nn;RUN ID;x\n1,5;job-1\n2;007\n;;\n3;job.3\nTotal;;\n", "run_id"),
        ("Run-Id\tn\njob-1\t1\n007\t2\nRun-Id\tn\njob.3\t3\n", "run id"),
        (" n | id \n---+---\n 1 | job-1\n 2 | 007\n 3 | job.3\n", "id"),
        ("```csv\nid,n\n\x1b[32mjob-1\x1b[0m,1\n007\x00,2\njob.3,3\n```\n", "id"),
        ("customer,id\nAcme,job-1\nSum Ltd,007\nTotal Energies,job.3\n", "id"),
        ("customer,id\nAcme,job-1\nB,007\nC,job.3\nTotal,3\n", "id"),
        ("run_id,attempt\njob-1,1\n007,1\njob.3,2\n", "1"),
        ("Executions\nrun_id\njob-1\n007\njob.3\n", None),
        ("a,job-1\nb,007\nc,job.3\n", "2"),
        ("x,id\na,job-1\nb,007\nc,job.3\n", "2"),
    ],
)
def test_an_export_gives_the_same_ids_as_a_clean_list(text, column):
    assert read_expected(text, column).ids == IDS


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        ("\n\n", None, "no run ids"),
        ("run_id,state\n", "run_id", "no run ids"),
        ("run_id,state\njob-1,ok\n", None, "--column.*run_id, state"),
        ("job-1\njob-2 job-3\n", None, "line 2 is not one run id"),
        ('["job-1"]', None, "JSON"),
        ("id,state\njob-1,ok\n", "run", "no column run; line 1 has: id, state"),
        ("id,id\na,b\n", "id", "2 columns"),
        ("id,state\n,failed\njob-2,ok\n", "id", "line 2 has no run id"),
        ("who,id\nDoe, J,job-1\n", "id", "line 2 has more cells"),
        ('id,note\njob-1,"open\njob-2,x\n', "id", "line 2.*never closed"),
        ("job-1\nrun_id\njob-2\n", None, "line 1 may be a run id or a title"),
        ("id\n1.23457E+15\n", "id", "line 2.*rounded"),
    ],
)
def test_what_cannot_be_told_is_named(text, column, cause):
    with pytest.raises(CommandError, match=cause):
        read_expected(text, column)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_the_encoding_does_not_matter(tmp_path, encoding):
    path = tmp_path / "runs.csv"
    path.write_bytes("id;who\r\njob-1;Sørli\r\n007;\r\njob.3;\r\n".encode(encoding))
    assert read_expected(read_text(str(path), 1000, "replace"), "id").ids == IDS
