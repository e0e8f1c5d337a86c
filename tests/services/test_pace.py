from bitexact_recorder.rules.pace import Pace


def test_no_wait_ends_in_the_first_moments_of_a_term_or_of_a_reconnection():
    pace = Pace(seal_wait_s=5, backlog_wait_s=30, reachable_since_s=100)
    assert [pace.allowance_s(now_s) for now_s in (104, 105)] == [None, 0]

    pace.observe(200, reachable=False, backlog=False)
    assert [pace.allowance_s(now_s) for now_s in (204, 205)] == [None, 0]


def test_a_backlog_adds_to_every_wait_also_one_that_ran_out_during_an_outage():
    pace = Pace(seal_wait_s=5, backlog_wait_s=30, reachable_since_s=100)
    for now_s, allowance_s in ((110, None), (134, None), (135, 30)):
        pace.observe(now_s, reachable=True, backlog=True)
        assert pace.allowance_s(now_s) == allowance_s

    pace.observe(135.5, reachable=True, backlog=False)
    assert [pace.allowance_s(now_s) for now_s in (135.5, 136)] == [30, 0]
