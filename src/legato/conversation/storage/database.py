"""Opening the database and bringing it up to date. Everything here blocks."""

import contextlib
import threading
from pathlib import Path
from typing import Any

import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Engine
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from legato.errors import EngineFailed, InvalidRequest

#: Connections to PostgreSQL. SQLite takes one writer at a time, and so has one.
POOL_SIZE = 4
#: Seconds that a query may take, including its wait for a connection or a lock.
TIMEOUT = 5
_BAD_URL = "Bad setting database_url: use postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH."
_MIGRATION_LOCK = int.from_bytes(b"legato")
# Alembic keeps the running migration in module globals.
_alembic_lock = threading.Lock()


def database_url(setting: str | None, data_dir: Path) -> URL:
    if not setting:
        return URL.create("sqlite", database=str(data_dir / "conversations.db"))
    try:
        url = sqlalchemy.make_url(setting)
    except (ArgumentError, ValueError):
        raise InvalidRequest(_BAD_URL) from None
    # A URL shared with an application may name that application's driver.
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite":
        return url.set(drivername="sqlite")
    raise InvalidRequest(_BAD_URL)


def open_database(url: URL) -> Engine:
    """An engine on the newest schema. Any number of processes may call this at once."""
    try:
        with contextlib.ExitStack() as undo:
            engine = _sqlite(url) if url.drivername == "sqlite" else _postgresql(url)
            undo.callback(engine.dispose)
            _migrate(engine)
            undo.pop_all()
    except CommandError:
        raise InvalidRequest(
            f"The database {_shown(url)} was written by a newer Legato. Upgrade Legato, or set database_url."
        ) from None
    except (SQLAlchemyError, OSError) as error:
        raise EngineFailed(
            f"Cannot open the database {_shown(url)}: {cause(error)}. Check database_url and data_dir."
        ) from None
    return engine


def cause(error: Exception) -> str:
    """The driver's own first line. The lines after it can quote a row."""
    reason = str(error.orig if isinstance(error, DBAPIError) else error) or type(error).__name__
    return reason.splitlines()[0].rstrip(".")


def _shown(url: URL) -> str:
    return url.set(query={}).render_as_string(hide_password=True)


def _postgresql(url: URL) -> Engine:
    # Without these, a server that vanishes would hold a turn for as long as TCP keeps trying.
    patience = {"connect_timeout": TIMEOUT, "tcp_user_timeout": 10_000}
    return sqlalchemy.create_engine(
        url,
        pool_size=POOL_SIZE,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={name: value for name, value in patience.items() if name not in url.query},
    )


def _file(url: URL) -> Path | None:
    on_disk = url.drivername == "sqlite" and url.database not in (None, "", ":memory:")
    return Path(url.database or "").expanduser() if on_disk else None


def _sqlite(url: URL) -> Engine:
    if path := _file(url):
        path.parent.mkdir(parents=True, exist_ok=True)
        # What users said is for the server's account alone.
        with contextlib.suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
        url = url.set(database=str(path))
    engine = sqlalchemy.create_engine(
        url,
        poolclass=sqlalchemy.StaticPool,
        hide_parameters=True,
        connect_args={"timeout": 2 * TIMEOUT, "check_same_thread": False},
    )

    @sqlalchemy.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        # Without secure_delete, a deleted conversation would stay in the file's free pages.
        for pragma in ("journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _migrate(engine: Engine) -> None:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    # SQLite's own lock does not cover the switch to WAL, which fails at once if two processes try it.
    path = _file(engine.url)
    file_lock = FileLock(f"{path}.lock") if path else contextlib.nullcontext()
    with _alembic_lock, file_lock, engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # The driver would run DDL outside a transaction, and a crash would leave half a schema.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
