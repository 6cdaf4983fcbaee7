import json

from tests.edgenavi.experiments.simulation.tiny import one_worker


@one_worker()
def test_a_wording_that_is_corrected_in_the_clinic_then_works_in_the_office(cli, tmp_path):
    questions = json.loads(cli("demo", "--json", cwd=tmp_path).stdout)["questions"]
    assert questions
    for question in questions:
        assert question["before"]["stops"] != question["meant"]
        assert question["after"]["stops"] == question["meant"]
