"""`densor models`."""


def test_promote_roll_back_and_remove(densor, refused, registry, penguins_model):
    registry.register("penguins", penguins_model)
    assert "penguins@live is now penguins@2" in densor("models", "promote", "penguins@2").out
    densor("models", "promote", "penguins@1", "--alias", "steady")
    rows = [line.split()[:3] for line in densor("models", "list").out.splitlines()[1:]]
    assert rows == [["penguins@1", "steady", "made"], ["penguins@2", "live", "made"]]

    assert "in use as penguins@live" in refused("models", "remove", "penguins@2")
    assert "penguins@live is now penguins@1" in densor("models", "rollback", "penguins").out
    densor("models", "remove", "penguins@2")
    assert registry.listing("penguins").versions == [1]


def test_a_change_needs_an_explicit_version(refused, registry):
    assert "name a version" in refused("models", "remove", "penguins", "--force")
    assert registry.listing("penguins").versions == [1]


def test_show_gives_columns_and_results(densor, registry, penguins_model):
    out = densor("models", "show", "penguins").out
    assert "penguins@1 (live)" in out
    assert "Adelie" in out
    assert "2700 to 6300" in out
    assert f"{penguins_model.card.metrics['log_likelihood']:.3f} nats per row" in out


def test_a_damaged_version_is_listed_and_named(densor, refused, registry):
    (registry.root / "penguins/1/model.json").write_text("{}")
    assert "unreadable" in densor("models", "list").out
    assert "does not match its checksum" in refused("models", "show", "penguins")
