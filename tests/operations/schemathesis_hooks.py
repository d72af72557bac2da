import schemathesis


@schemathesis.hook
def before_call(context, case, **_):
    """Keeps waits short."""
    for given, longest in ((case.query, 60), (case.body, 300)):
        if isinstance(given, dict) and type(wait := given.get("wait_seconds")) in (int, float) and 0 < wait <= longest:
            given["wait_seconds"] = 0.01
