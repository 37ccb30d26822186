"""Persistence: a journal of steps, and the repository that applies them to the source cases."""

from cbrkit.store.connection_pool import ConnectionPool
from cbrkit.store.copying import copy_store
from cbrkit.store.history import CaseChange, Event
from cbrkit.store.journal import ExtendedJournal, Journal, Rewrite, StoreDamaged, StoreReplaced
from cbrkit.store.records import FORMAT, Change, JsonObject, RowKey, State, Step, StoredKey
from cbrkit.store.repository import CaseRepository
from cbrkit.store.row_keys import RowKeys
from cbrkit.store.salvage import SalvageReport, salvage_store
from cbrkit.store.step_reader import StepReader, Transition
from cbrkit.store.step_rows import StepRow, StepRowCodec
from cbrkit.store.store import Memory, Store, open_journal
from cbrkit.store.transaction import Transaction

__all__ = [
    "FORMAT",
    "CaseChange",
    "CaseRepository",
    "Change",
    "ConnectionPool",
    "Event",
    "ExtendedJournal",
    "Journal",
    "JsonObject",
    "Memory",
    "Rewrite",
    "RowKey",
    "RowKeys",
    "SalvageReport",
    "State",
    "Step",
    "StepReader",
    "StepRow",
    "StepRowCodec",
    "Store",
    "StoreDamaged",
    "StoreReplaced",
    "StoredKey",
    "Transaction",
    "Transition",
    "copy_store",
    "open_journal",
    "salvage_store",
]
