from tests.laws.case import all_cases


def pytest_generate_tests(metafunc):
    """Run each law that takes a `case` on every case that it applies to."""
    if "case" in metafunc.fixturenames:
        law = metafunc.function
        needs = getattr(law, "needs", lambda case: True)
        name = law.__name__.removeprefix("test_")
        cases = [case for case in all_cases() if name not in case.exempt and needs(case)]
        metafunc.parametrize("case", cases, ids=str)
