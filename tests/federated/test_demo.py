"""The federated demo, whose server and clients are separate processes."""

from support.tools import require_tool


def test_a_server_and_three_clients_learn_what_none_of_them_has_seen_whole(cli, tmp_path):
    require_tool("javac")
    result = cli("federated", "demo", str(tmp_path), "--json")
    assert result.status == 0, result.err
    assert [x["counted"] for x in result.json["history"][1:]] == [3] * 10
    assert "[java] Trained in 10 rounds" in result.err
    assert result.json["accuracy"] > 0.9  # One client has seven digits of the ten.
    assert (tmp_path / "rounds.html").exists()


def test_it_leaves_a_folder_of_other_files_alone(cli, tmp_path):
    require_tool("javac")
    (tmp_path / "keys").mkdir()
    cli("federated", "demo", str(tmp_path)).assert_error("holds other files")
    assert [x.name for x in tmp_path.iterdir()] == ["keys"]
