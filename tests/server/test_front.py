def test_health_needs_no_key(server):
    assert server.client().get("/healthz").json() == {"status": "ok"}
