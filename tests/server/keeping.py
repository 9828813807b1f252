"""What the tests of storage and SQL share."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from parts import eventually

from fumehood.server.store.kept import objects
from fumehood.server.store.scope import Scope


def call(client, tool, status=200, /, **arguments):
    """Its result, or the message of the refusal that is expected."""
    headers = {"Content-Type": "application/json"}
    answer = client.post(f"/v1/tools/{tool}", content=json.dumps(arguments), headers=headers)
    assert answer.status_code == status, answer.text
    return answer.json()["result" if status == 200 else "message"]


def stored(member):
    return member.admin.get("/v1/usage").json()["allowances"]["storage"]["used"]


def unfinished(member):
    with member.served.database.transaction(scope := Scope(member.name), writes=False) as connection:
        return len(connection.execute(scope.select(objects).where(objects.c.key.is_(None))).all())


def blobs(member, request):
    """The names under the tenant's prefix, as the store itself has them."""
    if not (url := member.served.variables.get("FUMEHOOD_OBJECTS")):
        return [path.name for path in member.served.home.glob(f"state/server/objects/{member.name}/*")]
    bucket, prefix = url.partition("@")[2].partition("/")[0], f"kept/{member.name}/"
    found = request.getfixturevalue("services").s3.list_objects_v2(Bucket=bucket, Prefix=prefix)
    return [each["Key"].removeprefix(prefix) for each in found.get("Contents", ())]


def small_plan(folder):
    (path := folder / "plans.toml").write_text('[plans.small]\nextends = "enterprise"\nstorage = "1MB"\n')
    return path


@contextmanager
def holding(member, answer):
    """Submit a call to the pool, and its question gets this answer."""
    with ThreadPoolExecutor(1) as pool:
        yield pool
        [question] = eventually(lambda: member.approver.get("/v1/approvals").json())
        member.approver.post(f"/v1/approvals/{question['id']}/{answer}").raise_for_status()
