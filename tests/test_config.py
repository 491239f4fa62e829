import pytest

import legato


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("LEGATO_CONFIG")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_arguments_win_over_variables_which_win_over_the_file(folder, monkeypatch):
    (folder / "legato.toml").write_text(
        'voice = "file"\n[engines.minimax]\nmodel = "m"\nbase_url = "ws://file"'
    )
    assert legato.Settings().voice == "file"
    monkeypatch.setenv("LEGATO_VOICE", "variable")
    monkeypatch.setenv("LEGATO_ENGINES__MINIMAX__BASE_URL", "ws://variable")
    settings = legato.Settings(voice="argument")
    minimax = settings.engines["minimax"]
    assert (settings.voice, minimax.base_url, minimax.model) == ("argument", "ws://variable", "m")


@pytest.mark.parametrize("value", ["a:1, b:2", '["a:1", "b:2"]'])
def test_a_variable_gives_a_list_with_commas_or_as_json(monkeypatch, value):
    for name in ("FALLBACK", "API_KEYS", "LANGUAGES__ZH"):
        monkeypatch.setenv(f"LEGATO_{name}", value)
    settings = legato.Settings()
    keys = [key.get_secret_value() for key in settings.api_keys]
    assert settings.fallback == settings.languages["zh"] == keys == ["a:1", "b:2"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_may_be_saved_as_windows_saves_it(folder, encoding):
    (folder / "legato.toml").write_bytes('[cache]\r\nphrases = ["你好"]\r\n'.encode(encoding))
    assert list(legato.Settings().cache.phrases) == ["你好"]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("vioce = 'a'", "vioce. Did you mean voice"),
        ("[engines.a]\nbase_ur = 'a'", "engines.a.base_ur. Did you mean base_url"),
        ("[pauses]\nclause = 'long'", "pauses.clause"),
        ("voice = ", "legato.toml is not valid TOML"),
        ("[engines.a]\napi_key = ['hunter2']", "engines.a.api_key"),
        ("[engines.a]\nbase_url = 'htp://me:hunter2@a'", "engines.a.base_url.*https://HOST"),
        ("[chat]\nbase_url = 'localhost:11434'", "chat.base_url"),
        ("[recognizer]\nbase_url = 'http://me:hunter2'", "recognizer.base_url"),
        ("[server]\nallowed_hosts = ['https://a.example']", "allowed_hosts.*no scheme"),
        ("[server]\nallowed_hosts = ['*.example']", "allowed_hosts.*whole name"),
    ],
)
def test_a_mistake_in_the_file_names_itself_and_shows_no_value(folder, content, names):
    (folder / "legato.toml").write_text(content)
    with pytest.raises(legato.InvalidRequest, match=names) as raised:
        legato.Settings()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("LEGATO_API_KEY", "LEGATO_API_KEYS"),
        ("LEGATO_CACHE_ENABLED", "LEGATO_CACHE__ENABLED"),
        ("LEGATO_CACHE__ENABELD", "enabled"),
        ("LEGATO_LOG_LEVEL", "LEGATO_SERVER__LOG_LEVEL"),
        ("LEGATO_NONSENSE__A", "LEGATO_NONSENSE__A"),
    ],
)
def test_a_mistyped_variable_names_itself(monkeypatch, name, meant):
    monkeypatch.setenv(name, "1")
    with pytest.raises(legato.InvalidRequest, match=meant):
        legato.Settings()


def test_variables_of_kubernetes_and_of_the_application_do_not_stop_the_start(monkeypatch, caplog):
    for name in ("URL", "PORT", "PORT_8300_TCP_ADDR", "SERVICE_HOST", "DB_SERVICE_PORT_HTTP"):
        monkeypatch.setenv(f"LEGATO_{name}", "tcp://10.0.0.1:1" if name == "PORT" else "1")
    assert legato.Settings().server.port == 8300
    assert caplog.messages == ["LEGATO_URL is not a setting, and is ignored"]


@pytest.mark.parametrize("name", ["HOST", "PORT"])
def test_a_bare_host_or_port_is_pointed_to_its_setting(monkeypatch, caplog, name):
    monkeypatch.setenv(f"LEGATO_{name}", "9000")
    assert legato.Settings().server.port == 8300
    assert caplog.messages == [f"LEGATO_{name} is ignored. The server's setting is LEGATO_SERVER__{name}"]


def test_a_list_of_hosts_may_start_with_an_ipv6_address_but_not_with_broken_json():
    assert legato.Settings(server={"allowed_hosts": "[::1], a"}).server.allowed_hosts == ("[::1]", "a")
    with pytest.raises(legato.InvalidRequest, match="allowed_hosts"):
        legato.Settings(server={"allowed_hosts": "['a']"})
