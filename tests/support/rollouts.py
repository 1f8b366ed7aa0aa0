from skillway.v1 import admin_pb2
from support.stage import eventually

V2 = {"version": "2.0.0"}


def policy(**rollout):
    """Routes with a quick rollout for "main"."""
    return {"main": {"rollout": {"min_calls": 20, "min_time": "100ms", **rollout}}}


def phase(status):
    return admin_pb2.Phase.Name(status.phase).removeprefix("PHASE_")


def reaches(admin, wanted):
    def arrived():
        status = admin.status("main")
        assert phase(status) == wanted or phase(status) not in ("PROMOTED", "ROLLED_BACK"), status
        return status if phase(status) == wanted else None

    return eventually(arrived, 60)


def shares(status):
    return {each.version: round(each.share, 3) for each in status.versions if each.share}


def served(client, calls=40, **options):
    return {client.invoke("main", **options).version for _ in range(calls)}
