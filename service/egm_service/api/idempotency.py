"""A request that is sent again with its Idempotency-Key gets what the first one made."""

import json

from egm_service.api.desk import Desk
from egm_worker.store import Admission, admitting
from egm_worker.store.records import digest


def keyed(admission: Admission, key: str | None, *request: object) -> Admission:
    """The admission, bound to a client's key if there is one.

    `request` is all that makes two requests the same: the route's name first, then its query
    and its body. Each part is bytes, or what JSON can hold.
    """
    if not key:
        return admission
    described = json.dumps(request, sort_keys=True, default=digest)
    return admission._replace(
        idempotency=digest(json.dumps([admission.tenant, key]).encode()),
        fingerprint=digest(described.encode()),
    )


def made_before(desk: Desk, admission: Admission) -> str | None:
    """The id of the record that this key has made. Another request with the key is refused.

    Ask before any check: a retry must find its record even if what it names has been deleted.
    """
    return admitting.replay(desk.stores.connection, admission) if admission.idempotency else None
