"""`armlane rotate-keys`, with generated keys."""

import json
import stat

from tests.harness.installation import make_auth_headers


def read_keys(installation):
    return json.loads((installation.data_directory / "keys.json").read_text())


def get_statuses(server, credentials):
    """Return the distinct statuses of one request with each key or token."""
    responses = (
        server.http.post("/similar", json={"item_id": "a"}, headers=make_auth_headers(credential))
        for credential in credentials
    )
    return {response.status_code for response in responses}


def rotate_and_restart(installation, server, *arguments):
    server.stop()
    output = installation.run("rotate-keys", *arguments).stdout
    assert not any(key in output for key in read_keys(installation).values())
    return installation.serve()


def test_previous_keys_and_tokens_work_until_rotation_is_finished(embedded):
    embedded.settings.clear()
    server = embedded.serve()
    previous_keys = read_keys(embedded)
    server.http.headers.update(make_auth_headers(previous_keys["api_key"]))
    previous_credentials = [*previous_keys.values(), server.create_token("ada")]

    server = rotate_and_restart(embedded, server)
    keys = read_keys(embedded)
    new_credentials = [keys["api_key"], keys["admin_key"]]
    assert get_statuses(server, previous_credentials) == {200}
    assert get_statuses(server, new_credentials) == {200}

    server = rotate_and_restart(embedded, server, "--finish")
    assert get_statuses(server, previous_credentials) == {401}
    assert get_statuses(server, new_credentials) == {200}
    assert stat.S_IMODE((embedded.data_directory / "keys.json").stat().st_mode) == 0o600
