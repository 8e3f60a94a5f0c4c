import os

import pytest

# Before TensorFlow loads: no log lines, and its own kernels, which define the ops, not oneDNN's.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
# JAX exports what this TensorFlow can save, and compiles quickly, since each function runs once.
os.environ.setdefault("JAX_EXPORT_CALLING_CONVENTION_VERSION", "9")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")

compared_by_workers = set()


def pytest_addoption(parser):
    parser.addoption(
        "--require-every-op",
        action="store_true",
        help="fail if some op ran in no comparison with TensorFlow",
    )


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    compared_by_workers.update(getattr(node, "workeroutput", {}).get("compared_ops", []))


def pytest_sessionfinish(session):
    if not session.config.getoption("--require-every-op"):
        return
    from oracle.coverage import compared_ops
    from oracle.driver import request

    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["compared_ops"] = sorted(compared_ops)
        return
    schemas = [schema for schema in request("schemas") if not schema["name"].startswith("_")]
    names = {schema["name"] for schema in schemas}
    names |= {f"gradient of {schema['name']}" for schema in schemas if schema["gradient"]}
    if missed := sorted(names - compared_ops - compared_by_workers):
        print(f"\nNever compared with TensorFlow: {', '.join(missed)}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
