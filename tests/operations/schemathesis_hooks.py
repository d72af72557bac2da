import schemathesis


@schemathesis.hook
def before_call(context, case, **_):
    """Keeps waits short."""
    for given in (case.query, case.body):
        if isinstance(given, dict) and type(wait := given.get("wait_seconds")) in (int, float) and 0 < wait <= 60:
            given["wait_seconds"] = 0.01
