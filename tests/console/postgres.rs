//! The console as it is deployed at scale: on PostgreSQL, behind nginx.

use policyseal_tests::{Organisation, POLICY, ReverseProxy, free_port};

use crate::navigation::{Site, check_every_flow};
use crate::search::check_searches;

#[test]
#[ignore = "needs Chromium, nginx and PostgreSQL"]
fn the_console_works_on_postgres_behind_nginx() {
    let organisation = Organisation::with(POLICY);
    assert!(
        organisation.database.is_some(),
        "run this under .ci/postgres"
    );
    let [proxy_address, replica_address] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let mut replica = Organisation::created();
    let options = ["--plain-http", "--listen", &replica_address];
    replica.start_as(organisation.serve().args(options));
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let (chain, key) = (certified.cert.pem(), certified.signing_key.serialize_pem());
    let _proxy = ReverseProxy::start(&proxy_address, &replica_address, &chain, &key);

    let url = format!("https://{proxy_address}");
    check_every_flow(&Site::new(&organisation, &url));
    check_searches(&organisation, &url);
}
