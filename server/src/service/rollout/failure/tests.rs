use policyseal_shared::Os;
use policyseal_shared::verdict::Finding;
use policyseal_shared::wire::Facts;
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;

use super::super::build_test_config;
use super::*;

type Problems = BTreeSet<Verdict>;

const STAGED: Offer = Offer {
    release: 3,
    fallback: Some(1),
    is_assigned: true,
    is_affected: true,
    last_sent: None,
};

fn build_status(release: u64, problems: &Problems) -> Status {
    let findings = Vec::from_iter(problems.iter().map(|&verdict| Finding {
        code: "example".into(),
        path: format!("/{verdict}"),
        message: "why".into(),
        verdict,
    }));
    Status {
        verdict: Verdict::of(&findings),
        release: Some(release),
        floor: Some(release),
        group: None,
        manifest: None,
        findings,
        failure: None,
        facts: Facts {
            hostname: "laptop".into(),
            serial: None,
            os: Os::Linux,
            os_version: None,
            agent_version: "0.2.0".into(),
            clients: Default::default(),
            lacks: Default::default(),
        },
    }
}

fn add_refusal(mut status: Status, release: Option<u64>) -> Status {
    status.failure = Some(Failure {
        message: "no space".into(),
        release,
        path: None,
    });
    status
}

fn assess_all(statuses: &[Status], offer: &Offer) -> Assessment {
    let assess = |previous, status| assess_status(&previous, status, offer);
    statuses.iter().fold(Assessment::default(), assess)
}

fn get_failed_release(assessment: &Assessment) -> Option<u64> {
    assessment.failure.as_ref().map(|&(release, _)| release)
}

fn generate_problems() -> impl Strategy<Value = Problems> {
    let problem = prop_oneof![Just(Verdict::Drifted), Just(Verdict::Shadowed)];
    btree_set(problem, 0..=2)
}

/// Any sequence of reports about releases 1 to 3.
fn generate_statuses() -> impl Strategy<Value = Vec<Status>> {
    let refusal = proptest::option::weighted(0.3, proptest::option::of(1..=3_u64));
    let status = (1..=3_u64, generate_problems(), refusal);
    let status = status.prop_map(|(release, problems, refusal)| {
        let status = build_status(release, &problems);
        refusal.into_iter().fold(status, add_refusal)
    });
    vec(status, 1..8)
}

proptest! {
    #![proptest_config(build_test_config())]

    #[test]
    fn the_first_report_fails_exactly_if_it_has_a_new_kind_of_problem(
        before in generate_problems(),
        after in generate_problems(),
    ) {
        let assessment = assess_all(&[build_status(1, &before), build_status(3, &after)], &STAGED);
        let expected = after.difference(&before).next();
        let expected = expected.map(|verdict| (3, format!("{verdict}: /{verdict}: why")));
        prop_assert_eq!(assessment.failure, expected);
    }

    #[test]
    fn problems_that_appear_after_a_clean_install_never_count(
        before in generate_problems(),
        later in vec(generate_problems(), 1..5),
    ) {
        let mut statuses = vec![build_status(1, &before), build_status(3, &before)];
        statuses.extend(later.iter().map(|problems| build_status(3, problems)));
        prop_assert_eq!(assess_all(&statuses, &STAGED).failure, None);
    }

    #[test]
    fn a_preexisting_problem_is_not_blamed_after_a_stuck_install(
        before in generate_problems(),
        stuck_reports in 1..4_usize,
    ) {
        let stuck = build_status(3, &[Verdict::Drifted].into());
        let mut statuses = vec![build_status(1, &before)];
        statuses.extend(vec![add_refusal(stuck, Some(3)); stuck_reports]);
        let is_counted = assess_all(&statuses, &STAGED).failure.is_some();
        prop_assert_eq!(is_counted, !before.contains(&Verdict::Drifted));
        statuses.push(build_status(3, &before));
        prop_assert_eq!(assess_all(&statuses, &STAGED).failure, None);
    }

    #[test]
    fn a_device_that_is_unassigned_or_unaffected_cannot_fail_the_release(
        statuses in generate_statuses(),
        is_assigned in any::<bool>(),
    ) {
        let offer = Offer { is_assigned, is_affected: !is_assigned, ..STAGED };
        prop_assert_ne!(get_failed_release(&assess_all(&statuses, &offer)), Some(3));
    }

    #[test]
    fn repeating_a_report_changes_no_failure(mut statuses in generate_statuses()) {
        let once = assess_all(&statuses, &STAGED);
        statuses.extend(statuses.last().cloned());
        let twice = assess_all(&statuses, &STAGED);
        prop_assert_eq!(get_failed_release(&once), get_failed_release(&twice));
    }

    #[test]
    fn a_named_refusal_counts_only_against_its_release(
        mut statuses in generate_statuses(),
        refused_release in 1..=3_u64,
    ) {
        statuses.push(add_refusal(build_status(1, &Problems::new()), Some(refused_release)));
        let failed_release = get_failed_release(&assess_all(&statuses, &STAGED));
        prop_assert_eq!(failed_release, Some(refused_release).filter(|&it| it == 3));
    }
}

#[test]
fn blame_carries_over_to_a_replacement_but_not_past_a_settled_release() {
    let shadowed = Problems::from([Verdict::Shadowed]);
    let statuses = [
        build_status(1, &Problems::new()),
        build_status(2, &shadowed),
    ];
    let on_second = assess_all(
        &statuses,
        &Offer {
            release: 2,
            ..STAGED
        },
    );
    assert_eq!(get_failed_release(&on_second), Some(2));
    for (fallback, expected) in [(Some(1), Some(3)), (Some(2), None)] {
        let offer = Offer { fallback, ..STAGED };
        let repeated = assess_status(&on_second, &build_status(2, &shadowed), &offer);
        let on_third = assess_status(&repeated, &build_status(3, &shadowed), &offer);
        assert_eq!(get_failed_release(&on_third), expected);
    }
}

#[test]
fn an_unnamed_refusal_counts_against_the_release_that_was_sent() {
    let refusal = add_refusal(build_status(1, &Problems::new()), None);
    let second = Offer {
        release: 2,
        ..STAGED
    };
    let reported = assess_status(&Assessment::default(), &refusal, &second);
    for (previous, last_sent, expected) in [
        (&reported, Some(3), Some(3)),
        (&reported, Some(2), None),
        (&reported, None, None),
        (&Assessment::default(), Some(2), None),
        (&Assessment::default(), Some(1), Some(3)),
        (&Assessment::default(), None, Some(3)),
    ] {
        let assessment = assess_status(
            previous,
            &refusal,
            &Offer {
                last_sent,
                ..STAGED
            },
        );
        assert_eq!(get_failed_release(&assessment), expected, "{last_sent:?}");
    }
}
