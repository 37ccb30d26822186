"""A claims triage service for several insurers. The application owns the `claims` table, and cbrkit mirrors it."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from sqlalchemy import create_engine, delete
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

import cbrkit
from cbrkit.server import create_app


class Claim(BaseModel):
    kind: Literal["glass", "theft", "collision"]
    amount: float = Field(ge=0)


class Triage(BaseModel):
    route: Literal["pay", "inspect", "deny"]


class ClosedClaim(Claim, Triage):
    pass


class Advice(BaseModel):
    triage: Triage | None
    precedents: list[str]
    revision: int


class Base(DeclarativeBase):
    pass


class ClaimRow(Base):
    __tablename__ = "claims"

    id: Mapped[str] = mapped_column(primary_key=True)
    tenant: Mapped[str]
    kind: Mapped[str]
    amount: Mapped[float]
    route: Mapped[str]


def create_service(data_directory: Path, tenants_by_api_key: Mapping[str, str]) -> FastAPI:
    database_url = f"sqlite:///{data_directory / 'application.sqlite'}"
    database = create_engine(database_url)
    Base.metadata.create_all(database)
    engine = cbrkit.load(
        {
            "cases": database_url,
            "read": {"query": "SELECT id, tenant, kind, amount, route FROM claims ORDER BY rowid"},
            "id": "id",
            "partition_by": "tenant",
            "problem": Claim,
            "solution": Triage,
            "store": data_directory / "cbrkit.sqlite",
        }
    )

    @asynccontextmanager
    async def close_on_shutdown(app: FastAPI) -> AsyncIterator[None]:
        with engine:
            yield
        database.dispose()

    def get_tenant(request: Request) -> str:
        tenant = tenants_by_api_key.get(request.headers.get("X-API-Key", ""))
        if tenant is None:
            raise HTTPException(401, "send a valid X-API-Key header")
        return tenant

    Tenant = Annotated[str, Depends(get_tenant)]
    app = FastAPI(lifespan=close_on_shutdown)
    # The read-only REST API, for each tenant's own cases. `get_tenant` authenticates its requests.
    app.mount("/cbr", create_app(engine, partition=get_tenant, authenticated=True, read_only=True))

    @app.exception_handler(cbrkit.Error)
    def report_error(request: Request, error: cbrkit.Error) -> JSONResponse:
        statuses = {cbrkit.ConflictError: 409, KeyError: 404, cbrkit.StoreError: 503}
        status = next((code for error_type, code in statuses.items() if isinstance(error, error_type)), 422)
        return JSONResponse({"detail": str(error)}, status)

    @app.post("/triage")
    def triage_claim(claim: Claim, tenant: Tenant) -> Advice:
        partition = engine.get_partition(tenant)
        revision = partition.revision
        answer = partition.solve(claim)
        return Advice(triage=answer.solution, precedents=[match.case.id for match in answer.matches], revision=revision)

    @app.put("/claims/{number}")
    def close_claim(number: int, claim: ClosedClaim, tenant: Tenant) -> str:
        """Write the application's table first, and then mirror the row."""
        with Session(database) as session:
            row = session.merge(ClaimRow(id=f"{tenant}-{number}", tenant=tenant, **claim.model_dump()))
            session.commit()
            engine.update_source(upserts=[row])
            return row.id

    @app.post("/precedents")
    def import_precedents(claims: list[ClosedClaim], tenant: Tenant) -> int:
        """Historical claims that the application's table lacks go to cbrkit's store, in one step."""
        return engine.get_partition(tenant).learn_many(claims, actor=tenant).retained_count

    @app.patch("/precedents/{id}")
    def overrule_precedent(id: str, triage: Triage, revision: int, tenant: Tenant) -> Triage:
        """Respond with 409 if somebody else has changed the case since `revision`."""
        return engine.get_partition(tenant).correct(id, triage, expected_revision=revision, actor=tenant).solution

    @app.delete("/precedents/{id}", status_code=204)
    def erase_precedent(id: str, tenant: Tenant) -> None:
        """Erase the case from cbrkit's store and history, and its row from the application's table."""
        partition = engine.get_partition(tenant)
        partition.purge(id, actor=tenant)
        with Session(database) as session, session.begin():
            session.execute(delete(ClaimRow).where(ClaimRow.id == id, ClaimRow.tenant == tenant))
        partition.update_source(deletes=[id])

    @app.post("/maintenance")
    def run_maintenance(tenant: Tenant) -> int:
        """Pick up rows that other processes wrote, and drop old history."""
        engine.reload()
        return engine.get_partition(tenant).compact(keep_revisions=1000)

    return app
