from services import total, word_count

from skillway import testing


def test_the_skill_alone():
    assert testing.run(word_count, {"text": "one two"}).output == {"words": 2}


def test_the_agent_with_a_stand_in():
    outcome = testing.run(total, {"texts": ["a", "b"]}, stand_ins={"word_count": {"words": 5}})

    assert outcome.output == {"words": 10}


def test_both_in_a_real_mesh():
    with testing.mesh(word_count, total) as mesh:
        assert mesh.call("total", {"texts": ["one two", "three"]}) == {"words": 3}
