"""A remote arm behind a private certificate authority."""

import ssl
import subprocess
from threading import Thread

import pytest

from armlane.arms.remote import Remote
from armlane.serving.remote_client import RemoteArmClient
from armlane.serving.requests import RecommendationRequest
from tests.harness.ports import LOOPBACK
from tests.harness.remote_recommender import RemoteRecommender

pytestmark = pytest.mark.anyio

CREATE_CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=test "
    f"-addext subjectAltName=IP:{LOOPBACK} -keyout key.pem -out certificate.pem"
)


@pytest.fixture
def arm(tmp_path):
    subprocess.run(CREATE_CERTIFICATE.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    with RemoteRecommender() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield Remote(url=f"https://{LOOPBACK}:{server.server_port}", timeout_seconds=30)
        server.shutdown()


@pytest.mark.parametrize("is_trusted", [True, False])
async def test_ssl_cert_file_decides_whether_the_arm_is_trusted(
    arm, tmp_path, monkeypatch, is_trusted
):
    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate.pem"))
    client = RemoteArmClient()
    item_ids = await client.fetch_item_ids("partner", arm, RecommendationRequest("ada", 5))
    await client.close()
    assert bool(item_ids) == is_trusted
