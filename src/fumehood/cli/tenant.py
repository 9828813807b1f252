"""`fumehood tenant`. TO BE COMPLETED."""

import argparse
import time

from fumehood.cli.serve import add_service, need_extra


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="fumehood tenant")
    parser.add_argument("verb", choices=["create"])
    parser.add_argument("name")
    parser.add_argument("--plan", default="free")
    add_service(parser, "database")
    given = parser.parse_args(arguments)
    need_extra()
    from fumehood.server import keys
    from fumehood.server.store.database import Database
    from fumehood.server.store.scope import Scope
    from fumehood.server.store.tables import tenants

    with Database(given.database).transaction(scope := Scope(given.name)) as connection:
        connection.execute(tenants.insert().values(tenant=given.name, plan=given.plan, created=time.time()))
        print(keys.issue(connection, scope)[1])
    return 0
