import pytest

from tests.support.broker import Broker
from tests.support.receiver import Receiver


@pytest.fixture
def receiver():
    receiver = Receiver()
    yield receiver
    receiver.answers.clear()
    receiver.close()


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "nats") as broker:
        yield broker
