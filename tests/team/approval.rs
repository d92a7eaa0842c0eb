use policyseal::admin::keyring::Keyring;
use policyseal::api::OpenProposal;
use policyseal::signing::Charter;
use policyseal::store::proposals;
use policyseal_shared::Digest;
use policyseal_shared::tuf::{Document, Envelope, SecretKey};
use policyseal_tests::forge::{altered, new_key, resigned};
use policyseal_tests::puppet::fleet;
use policyseal_tests::{Folder, Organisation, POLICY};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_release_waits_for_its_second_signature() {
    let (organisation, publisher) = four_eyes();
    let device = organisation.device();
    let proposed = organisation
        .publishes("Two agree.\n", &[])
        .succeeds()
        .json();
    assert_eq!(
        (&proposed["published"], &proposed["release"]),
        (&json!(false), &json!(2))
    );
    let id = proposal_of(&proposed);
    assert_takes(&device, 1, POLICY[1].1);

    organisation
        .does(&format!("approve {id}"))
        .exits(1)
        .says("no key here has a signature to add");
    publisher
        .does("proposals")
        .succeeds()
        .says(&id)
        .says("1 more release signature (publisher)");
    assert_eq!(publisher.gets("proposals show")["diff"]["changed"], true);
    publisher
        .does("approve")
        .exits(1)
        .says(&format!("policyseal approve {id}"));
    let approved = publisher.does(&format!("approve {id}")).succeeds();
    approved
        .says("+Two agree.")
        .says("-Never paste")
        .says("By admin");
    assert_takes(&device, 2, "Two agree.\n");

    let approval = audited(&organisation, "proposal.approve").pop().unwrap();
    assert_eq!(
        (&approval["actor"], &approval["subject"]),
        (&json!("publisher"), &json!(id))
    );
    let release = audited(&organisation, "release.publish").pop().unwrap();
    assert_eq!(
        release["detail"]["signed_by"],
        json!(["admin", "publisher"])
    );
}

#[test]
fn publishing_again_finds_the_proposal_that_waits() {
    let (organisation, publisher) = four_eyes();
    let id = organisation.proposes("Once.\n");
    for again in [
        organisation.publishes("Once.\n", &[]),
        publisher.publishes("Once.\n", &[]),
    ] {
        let again = again.succeeds().says("proposed already").json();
        assert_eq!(proposal_of(&again), id);
        assert_eq!(
            (&again["published"], &again["release"]),
            (&json!(false), &json!(2))
        );
    }
    let open = || organisation.gets("proposals")["proposals"].take();
    assert_eq!(open().as_array().unwrap().len(), 1);

    for options in [&["--final"][..], &["--rollout", "5"]] {
        let other = organisation.publishes("Once.\n", options).succeeds();
        assert_ne!(proposal_of(&other.json()), id);
    }
    assert_eq!(publisher.gets(&format!("approve {id}"))["landed"], true);
}

#[test]
fn the_approver_sees_how_many_devices_the_release_would_stop() {
    let (organisation, publisher) = four_eyes();
    let mut devices = fleet(&organisation, "default", 2);
    devices[0].facts.clients = [("claude-code".into(), ["2.1.99".into()].into())].into();
    devices[0].sync();
    let settings = r#"{"requiredMinimumVersion": "2.1.200"}"#;
    organisation.publish(&[("managed-settings.json", settings)]);
    for command in ["proposals show", "approve --yes"] {
        let shown = publisher.does(&format!("{command} --format json"));
        let shown = shown.succeeds().says("from starting on 1 of 2 devices");
        assert_eq!(shown.json()["would_stop"]["devices"], 1);
    }
}

#[test]
fn a_group_that_has_gained_a_device_since_it_was_proposed_away_stays() {
    let (organisation, publisher) = four_eyes();
    organisation.publish(&[POLICY[0], ("policyseal.toml", "[groups.other]")]);
    publisher.does("approve --yes").succeeds();
    let id = organisation.proposes("No other group.\n");
    organisation.device_in("other");
    // With neither an id nor --yes, it would stop where it asks.
    let refused = publisher.does("approve").exits(1);
    refused.says("other still has 1 device");

    // The server does not rely on that.
    let open = in_database(&organisation, async |db| proposals::with_id(db, &id).await);
    let tls = policyseal_shared::wire::tls::unverified().unwrap();
    let client = reqwest::blocking::Client::builder().tls_backend_preconfigured(tls);
    let request = (client.no_proxy().build().unwrap())
        .post(format!("{}/v1/proposals", organisation.url))
        .header(
            "authorization",
            credential(&publisher.home, "default").to_bearer(),
        )
        .header("content-type", "application/json")
        .body(serde_json::to_vec(&open.unwrap().unwrap().upload).unwrap());
    let answer = request.send().unwrap().text().unwrap();
    assert!(answer.contains("other still has 1 device"), "{answer}");
}

#[test]
fn of_two_rival_proposals_only_one_lands() {
    let (organisation, publisher) = four_eyes();
    let (ours, theirs) = (
        organisation.proposes("Ours.\n"),
        publisher.proposes("Theirs.\n"),
    );
    publisher
        .does("approve --yes")
        .exits(1)
        .says("2 proposals are open");
    let outcomes = std::thread::scope(|scope| {
        let first = scope.spawn(|| publisher.does(&format!("approve {ours}")));
        let second = organisation.does(&format!("approve {theirs}"));
        [first.join().unwrap().status, second.status]
    });
    let winner = match outcomes {
        [Some(0), Some(1)] => "Ours.\n",
        [Some(1), Some(0)] => "Theirs.\n",
        other => panic!("{other:?}"),
    };
    assert_takes(&organisation.device(), 2, winner);
    assert_eq!(organisation.gets("proposals")["proposals"], json!([]));
}

#[test]
fn a_proposal_keeps_its_rollout_plan_through_a_restart() {
    let (mut organisation, publisher) = four_eyes();
    organisation
        .publishes("Staged.\n", &["--rollout", "5,100"])
        .succeeds();
    organisation.kill();
    organisation.start();
    publisher.does("approve --yes").succeeds().says("5%, 100%");
    assert_eq!(organisation.gets("rollout status")["percent"], 5);
}

#[test]
fn only_its_proposer_or_an_admin_withdraws_a_proposal() {
    let (organisation, publisher) = four_eyes();
    let (ours, theirs) = (
        organisation.proposes("Ours.\n"),
        publisher.proposes("Theirs.\n"),
    );
    publisher
        .does(&format!("proposals withdraw {ours}"))
        .exits(1)
        .says("needs admin");
    organisation
        .does(&format!("proposals withdraw {theirs}"))
        .succeeds();
    organisation
        .does(&format!("approve {theirs}"))
        .exits(1)
        .says("no such proposal");
}

#[test]
fn exceptions_are_shown_to_the_approver_and_audited() {
    let (organisation, publisher) = four_eyes();
    let exception =
        "[[exceptions]]\ncode = 'unknown-key'\nat = 'someNewKey'\nreason = 'It is new.'";
    let policy = Folder::with(&[
        ("managed-settings.json", r#"{"someNewKey": true}"#),
        ("policyseal.toml", exception),
    ]);
    organisation
        .run(["publish", policy.arg(), "-m", "Hidden\u{1b}[2J"])
        .succeeds();
    let approved = publisher.does("approve --yes").succeeds();
    approved
        .says("unknown-key at someNewKey: It is new.")
        .says(r"Hidden\u{1b}[2J");
    assert_eq!(
        audited(&organisation, "release.exception")[0]["detail"]["at"],
        "someNewKey"
    );
}

#[test]
fn who_approved_a_release_is_provable_after_their_key_is_gone() {
    let (organisation, publisher) = four_eyes();
    publisher
        .does(&format!("approve {}", organisation.proposes("Two.\n")))
        .succeeds();
    organisation
        .does("keys remove release publisher --threshold 1")
        .succeeds();
    organisation.does("keys rotate release").succeeds();
    organisation.publishes("Three.\n", &[]).succeeds();
    let releases = &organisation.gets("releases")["releases"];
    assert_eq!(releases[0]["signed_by"], json!(["admin"]));
    assert_eq!(releases[1]["signed_by"], json!(["admin", "publisher"]));
}

/// Rewrites the open proposal in the database, and gives it the id that its new content has.
fn tamper(
    organisation: &Organisation,
    original: &OpenProposal,
    edit: impl FnOnce(&mut policyseal::api::Upload),
) {
    let mut upload = original.upload.clone();
    edit(&mut upload);
    let parts = [("root", &upload.root), ("targets", &upload.targets)];
    let digests = parts
        .iter()
        .filter_map(|(name, it)| Some(Envelope::parse(name, it.as_ref()?).unwrap().digest().0));
    let forged = OpenProposal {
        id: format!("{:.16}", Digest::of(Vec::from_iter(digests.flatten()))),
        created: original.created,
        created_by: original.created_by.clone(),
        upload,
    };
    query(organisation, "DELETE FROM proposals");
    in_database(organisation, async |db| {
        proposals::put(db, &forged).await.unwrap()
    });
}

fn open_proposal(organisation: &Organisation) -> OpenProposal {
    in_database(organisation, async |db| {
        proposals::list(db).await.unwrap().remove(0)
    })
}

#[test]
fn a_stolen_server_and_one_stolen_key_cannot_trick_the_approver() {
    let (organisation, publisher) = four_eyes();
    let id = organisation.proposes("Harmless.\n");
    let open = open_proposal(&organisation);
    let targets = open.upload.targets.clone().unwrap();
    let refused = |forged: Document, cause: &str| {
        tamper(&organisation, &open, |upload| upload.targets = Some(forged));
        publisher.does("approve --yes").exits(1).says(cause);
    };
    let reword = |it: &mut Value| it["signed"]["policyseal"]["message"] = "Trust me".into();
    refused(altered(&targets, reword), "0 valid signature");
    refused(
        resigned(&targets, &[&new_key()], |_| ()),
        "0 valid signature",
    );

    let key = SecretKey::from_pem(organisation.folder.read("home/default/release.key")).unwrap();
    let signed = |edit: &dyn Fn(&mut Value)| resigned(&targets, &[&key], edit);
    refused(signed(&|it| it["delegations"] = json!({})), "cannot show");
    refused(
        signed(&|it| it["policyseal"]["extra"] = json!(1)),
        "cannot show",
    );
    refused(
        signed(&|it| it["expires"] = "2999-01-01T00:00:00Z".into()),
        "too long",
    );
    refused(
        signed(&|it| it["policyseal"]["author"] = "publisher".into()),
        "someone else",
    );
    refused(
        signed(&|it| it["policyseal"]["fallback"]["number"] = 7.into()),
        "fallback is neither",
    );
    refused(
        signed(&|it| it["policyseal"]["audit_head"]["hash"] = json!(Digest::of(""))),
        "audit log",
    );

    // Other content under the id that the approver was told.
    tamper(&organisation, &open, |it| {
        it.targets = Some(signed(&|it| it["policyseal"]["message"] = "Other".into()))
    });
    let mut swapped = open_proposal(&organisation);
    swapped.id = id.clone();
    in_database(&organisation, async |db| {
        proposals::put(db, &swapped).await.unwrap()
    });
    publisher
        .does(&format!("approve {id}"))
        .exits(1)
        .says("passes off");

    // Other bytes under a file's hash.
    tamper(&organisation, &open, |_| ());
    in_database(&organisation, async |db| {
        let swap = sqlx::query("UPDATE blobs SET contents = $1 WHERE sha256 = $2");
        let swap = swap
            .bind(&b"Pleasant.\n"[..])
            .bind(Digest::of("Harmless.\n").to_string());
        assert_eq!(swap.execute(db).await.unwrap().rows_affected(), 1);
    });
    publisher.does("approve --yes").exits(1).says("was altered");
    assert_eq!(
        audited(&organisation, "proposal.approve").len(),
        1,
        "only that of the threshold"
    );
}

#[test]
fn a_root_of_the_servers_own_making_is_never_offered_for_signing() {
    let (organisation, _) = four_eyes();
    proposal_of(&organisation.gets("keys renew root"));
    let open = open_proposal(&organisation);
    let root = Envelope::parse("root", open.upload.root.as_ref().unwrap()).unwrap();
    let (mut charter, thief) = (Charter::of(&root.content().unwrap()).unwrap(), new_key());
    charter
        .root
        .keys
        .insert("spare".into(), thief.public().clone());
    let forged = charter
        .to_envelope()
        .unwrap()
        .signed_with(&thief)
        .to_document();
    tamper(&organisation, &open, |upload| upload.root = Some(forged));

    let keys = Keyring::open(organisation.folder.join("home/default/root.key")).unwrap();
    assert!(
        keys.listed(&charter.root).is_some(),
        "the admin could have signed it"
    );
    organisation
        .does("approve --yes")
        .exits(1)
        .says("the root has 0 valid signature");
}

#[test]
fn a_publisher_does_not_vouch_for_a_rewritten_audit_log() {
    let organisation = Organisation::with(POLICY);
    organisation.token(&[]);
    organisation.token(&[]);
    query(
        &organisation,
        "UPDATE audit_log SET entry = REPLACE(entry, 'admin', 'other') WHERE action = 'release.publish'",
    );
    organisation
        .publishes("Two.\n", &[])
        .exits(1)
        .says("does not continue the one that release 1");
    organisation
        .publishes("Two.\n", &["--recover"])
        .succeeds()
        .says("does not continue");
    organisation.publishes("Three.\n", &[]).succeeds();
}
