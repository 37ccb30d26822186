"""Globs, SQLAlchemy objects and database URLs as sources. The PostgreSQL plugin's tests read from a real server."""

import traceback

import pytest
import sqlalchemy as sa
from sqlalchemy import orm

import cbrkit
from cbrkit.io import list_files
from cbrkit.io.database_urls import redact_url

CONFIG = {"id": "id", "problem": {"amount": "number"}, "solution": {"route": "category"}}


class Base(orm.DeclarativeBase):
    pass


class Claim(Base):
    __tablename__ = "claims"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    amount: orm.Mapped[float | None]
    route: orm.Mapped[str]


@pytest.fixture
def session(tmp_path):
    database = sa.create_engine(f"sqlite:///{tmp_path}/app.db", poolclass=sa.NullPool)
    Base.metadata.create_all(database)
    with orm.Session(database) as session:
        session.add_all([Claim(id=7, amount=10, route="pay"), Claim(id=9, amount=None, route="deny")])
        session.commit()
        yield session


SOURCES = {
    "result of columns": lambda session: session.execute(sa.select(Claim.__table__)),
    "result of entities": lambda session: session.execute(sa.select(Claim)),
    "scalars": lambda session: session.scalars(sa.select(Claim)),
    "mappings": lambda session: session.execute(sa.text("SELECT * FROM claims")).mappings(),
    "rows": lambda session: session.execute(sa.select(Claim.id, Claim.amount, Claim.route)).all(),
    "objects": lambda session: session.query(Claim).all(),
    "query": lambda session: session.query(Claim),
    "url": lambda session: str(session.bind.url).replace("sqlite", "sqlite+pysqlite", 1),
}


@pytest.mark.parametrize("name", SOURCES)
def test_sqlalchemy_source(session, name):
    cases = cbrkit.load(CONFIG, cases=SOURCES[name](session)).cases
    assert {id: case.problem | case.solution for id, case in cases.items()} == {
        "7": {"amount": 10, "route": "pay"},
        "9": {"amount": None, "route": "deny"},
    }


def test_saved_config_keeps_a_database_url(session, tmp_path):
    cbrkit.load(CONFIG, cases=str(session.bind.url)).save(tmp_path / "saved.yaml")
    assert list(cbrkit.load(tmp_path / "saved.yaml").cases) == ["7", "9"]


@pytest.mark.parametrize("template", ["postgresql://app:{}@/db?host={}", "nosuchdialect://app:x@{}@/db?host={}"])
def test_error_has_no_password(tmp_path, template):
    url = template.format("hunter" + "2", tmp_path)
    with pytest.raises(cbrkit.DataError) as error:
        cbrkit.load(CONFIG, cases=url)
    assert "hunter2" not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("mysql+pymysql://app:p@ss/word@db:3306/claims", "mysql+pymysql://app@db:3306/claims"),
        ("postgresql://db:5432/claims?password=a@b&sslmode=require", "postgresql://db:5432/claims?sslmode=require"),
        ("mssql+pyodbc:///?odbc_connect=PWD%3Dsecret", "mssql+pyodbc:///"),
    ],
)
def test_redact_url(url, expected):
    assert redact_url(url) == expected


def test_glob_reads_matching_files_in_natural_order(tmp_path):
    for id, name in enumerate(["b/part10.csv", "b/part2.csv", "a/part1.csv", "a/other.csv"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"id,amount,route\n{id},1,pay\n")
    assert list(cbrkit.load(CONFIG, cases=f"{tmp_path}/**/part*.csv").cases) == ["2", "1", "0"]
    assert [path.name for path in list_files("*/part*.csv", tmp_path)] == ["part1.csv", "part2.csv", "part10.csv"]


def test_glob_without_a_match_is_an_error(tmp_path):
    with pytest.raises(cbrkit.DataError, match="no file matches"):
        cbrkit.load(CONFIG, cases=f"{tmp_path}/*.csv")
