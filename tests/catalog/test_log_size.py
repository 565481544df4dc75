from contextlib import closing

from postroom.system.database import Database


def test_the_log_shrinks_after_a_large_commit(tmp_path, monkeypatch):
    monkeypatch.setattr("postroom.system.database._KEPT_LOG_BYTES", 1 << 20)
    with closing(Database(tmp_path / "db", ["CREATE TABLE t(x)"])) as database:
        for size in (20 << 20, 1):
            with database.writing() as db:
                db.run("INSERT INTO t VALUES(zeroblob(?))", (size,))
        assert (tmp_path / "db-wal").stat().st_size <= 1 << 20
