"""One cluster for all tests, and a coordinator for those that need no Spark job."""

import os
import sys
import time
from pathlib import Path
from unittest import mock

import pyspark
import pytest
from pyspark.sql import SparkSession

from rest_connector.spark import register
from rest_connector.spark.coordinator import Coordinator
from tests.spark.support import EXECUTOR_SECRET


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """The driver's working folder, with Spark's event log, from which its UI is drawn."""
    folder = tmp_path_factory.mktemp("spark")
    (folder / "events").mkdir()
    return folder


@pytest.fixture(scope="session")
def spark(home):
    # A local cluster writes below SPARK_HOME, so it gets one of its own.
    spark_home = home / "home"
    spark_home.mkdir()
    for part in ("bin", "jars", "python"):
        (spark_home / part).symlink_to(Path(pyspark.__file__).parent / part)
    variables = {
        "SPARK_HOME": str(spark_home),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        "XDG_CONFIG_HOME": str(home),
    }
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.master.rest.enabled": "false",
        "spark.task.maxFailures": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": str(home / "events"),
        "spark.executorEnv.SHOP_TOKEN": EXECUTOR_SECRET,
    }
    with mock.patch.dict(os.environ, variables), pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        builder = SparkSession.builder.master("local-cluster[2,1,1024]")
        session = builder.config(map=settings).getOrCreate()
    try:
        deadline = time.monotonic() + 180
        # The driver has an entry too.
        while session.sparkContext._jsc.sc().getExecutorMemoryStatus().size() < 3:
            assert time.monotonic() < deadline, "The executors didn't start."
            time.sleep(0.2)
        register(session)
        yield session
    finally:
        session.stop()


@pytest.fixture(scope="session")
def coordinator():
    server = Coordinator("127.0.0.1", "127.0.0.1")
    yield server.address
    server.shutdown()
    server.server_close()
