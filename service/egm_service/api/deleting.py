"""Remove in bulk the records that pass a list's filters."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

from fastapi import Depends

from egm_service.api.answers import Deleted
from egm_service.api.backend import Service
from egm_service.api.computing import Compute
from egm_service.api.parameters import ListedTenant
from egm_service.api.problems import RefusedError
from egm_worker.store import Filter, Listing
from egm_worker.store.records import Kind

_Deleter = Callable[[Kind, Filter, bool], Awaitable[Deleted]]


async def _deleter(tenant: ListedTenant, service: Service, compute: Compute) -> _Deleter:
    async def delete(kind: Kind, wanted: Filter, everything: bool) -> Deleted:
        # So that a client which loses its query does not delete all that it has.
        if not (everything or any(wanted)):
            raise RefusedError("invalid_request", "Give a filter, or all=true to delete every one.")
        listing = Listing(service.connection, kind, tenant, wanted)
        ended = await compute.in_thread(partial(listing.end, "delete"))
        return Deleted(deleted=ended.done, named=ended.named)

    return delete


Delete = Annotated[_Deleter, Depends(_deleter)]
