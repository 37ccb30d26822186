"""The protocol-independent part of the server, shared by REST and MCP."""

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from cbrkit.cases import Filter
from cbrkit.cases.new_labels import LabelChecker
from cbrkit.cases.partition import PartitionError
from cbrkit.core import Lock, QueryError, unknown
from cbrkit.core.cache import BoundedCache
from cbrkit.core.plugin import extract_config_issues
from cbrkit.engine import Engine
from cbrkit.engine.label_validation import AttributeValue, iter_filter_values, iter_record_values
from cbrkit.engine.partitioned_engine import PartitionedEngine
from cbrkit.explain.chart_specs import list_chart_specs
from cbrkit.io.parsing.filters import normalize_where
from cbrkit.io.parsing.user_input import normalize_record
from cbrkit.server.requests import BaseRequest
from cbrkit.server.warmup import warm_up_engine

RECORD_FIELDS = frozenset({"query", "problem", "solution", "info", "values", "where", "to"})
MAX_REPORTED_ERRORS = 10
MAX_CACHED_CHARTS = 32


@dataclass(frozen=True, kw_only=True)
class Operation:
    """One REST route and, if `is_tool`, the MCP tool with the same name."""

    name: str
    method: str
    path: str
    handler: Callable[[Service, Any], object]
    request_model: type[BaseRequest]
    response_model: object
    needs_solution: bool
    is_write: bool
    is_tool: bool

    @property
    def description(self) -> str:
        return self.handler.__doc__ or ""

    @property
    def has_body(self) -> bool:
        return self.method in ("POST", "PATCH")

    def parse_request(self, arguments: Mapping[str, object]) -> BaseRequest:
        """Validate `arguments`, or raise one QueryError that lists the invalid ones."""
        try:
            return self.request_model.model_validate(arguments)
        except ValidationError as error:
            messages = []
            for details, (key_path, text) in zip(error.errors(), extract_config_issues(error), strict=True):
                if details["type"] == "extra_forbidden":
                    messages.append(unknown("key", key_path[0], self.request_model.model_fields))
                else:
                    messages.append(f"{'.'.join(map(str, key_path)) or 'the request'}: {text}")
            raise QueryError("; ".join(messages[:MAX_REPORTED_ERRORS])) from None


class Service:
    """A warmed-up engine, and the state that its operations share."""

    def __init__(self, engine: Engine, is_read_only: bool, *, selects_partitions: bool = False) -> None:
        if selects_partitions and not isinstance(engine, PartitionedEngine):
            raise PartitionError(
                "a function that selects partitions needs the whole engine of a config with `partition_by`"
            )
        if isinstance(engine, PartitionedEngine) and not selects_partitions:
            raise PartitionError(
                "the config has `partition_by`, so a server needs a partition: pass --partition KEY, or serve "
                "`engine.get_partition(key)`. For REST, --partition-header or `partition=` selects one for each request"
            )
        self.is_read_only = is_read_only
        self._partition_services: dict[Engine, Service] = {}
        self.evaluation_lock = Lock()
        """Evaluations and tuning runs use every core, so they run one at a time."""
        self._bind_engine(engine)
        warm_up_engine(engine)

    def _bind_engine(self, engine: Engine) -> None:
        self.engine = engine
        self.chart_cache = BoundedCache[Hashable, str](MAX_CACHED_CHARTS)
        self.chart_locks = {spec.name: Lock() for spec in list_chart_specs(engine.schema)}

    def select_partition(self, key: object) -> Service:
        """Return the service of a partition, with its own caches, or this service if `key` is None."""
        if key is None:
            return self
        engine = self.engine.get_partition(key)
        if engine not in self._partition_services:
            service = copy(self)
            service._bind_engine(engine)
            self._partition_services.setdefault(engine, service)
        return self._partition_services[engine]

    def probe_store(self) -> None:
        """Wait until the store responds."""
        if isinstance(self.engine, PartitionedEngine):
            self.engine.context.store.probe_store()
        else:
            self.engine.context.repository.sync()

    def is_available(self, operation: Operation) -> bool:
        if operation.is_write and self.is_read_only:
            return False
        return bool(self.engine.schema.solution) or not operation.needs_solution

    def execute_operation(self, operation: Operation, request: BaseRequest) -> object:
        """Return the operation's JSON result. This blocks, so it must not be called on an event loop."""
        self._normalize_records(request)
        if (new_labels := vars(request).get("new_labels")) is not None:
            self._validate_labels(request, new_labels)
        return operation.handler(self, request)

    def _validate_labels(self, request: BaseRequest, new_labels: list[str]) -> None:
        cases = self.engine.cases
        values: list[AttributeValue] = []
        for name, content in vars(request).items():
            if content and name in ("where", "to"):
                values += iter_filter_values(Filter.read(content, cases.table))
            elif content and name in RECORD_FIELDS:
                values += iter_record_values(content, cases.schema)
        LabelChecker(cases).validate_labels(values, new_labels, lambda label: "")

    def _normalize_records(self, request: BaseRequest) -> None:
        """Parse numbers and dates that arrive as text, as from a form, with the case files' read options."""
        cases = self.engine.context.repository.cases
        fields = vars(request)
        for name in RECORD_FIELDS.intersection(fields):
            if fields[name]:
                normalize = normalize_where if name in ("where", "to") else normalize_record
                fields[name] = normalize(fields[name], cases, self.engine.config.read)
