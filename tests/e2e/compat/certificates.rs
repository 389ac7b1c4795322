//! Keys and certificates that few clusters have, on a real API server and beside kubectl.

use std::fs;

use super::logins::{Setup, assert_like_kubectl, plane_file};
use super::*;

/// `make NAME CURVE ISSUER EXTENSIONS [FLAG...]` writes NAME.key and NAME.crt. NAME may be its own issuer.
const MAKE: &str = r#"set -e
make() {
  openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:$2 -nodes -keyout $1.key -subj /CN=$1/O=system:masters -out $1.csr
  if [ $1 = $3 ]; then signer="-signkey $1.key"; else signer="-CA $3.crt -CAkey $3.key -CAcreateserial"; fi
  openssl x509 -req -in $1.csr $signer -extfile <(printf "$4") -days 2 "${@:5}" -out $1.crt
}
authority='basicConstraints=critical,CA:TRUE\n' here='subjectAltName=IP:127.0.0.1\n'
make p521 P-521 p521 $authority
make p384 P-384 p384 $authority
make p256 P-256 p256 $authority
make by-p521 P-256 p521 $here -sha512
make by-p384 P-256 p384 $here -sha512
make by-p256 P-256 p256 $here -sha512
make large-key P-521 p256 $here
make own P-256 own $authority$here
make own-expired P-256 own-expired $authority$here -days 0
make own-elsewhere P-256 own-elsewhere ${authority}subjectAltName=DNS:other.invalid
make own-for-clients P-256 own-for-clients $authority${here}extendedKeyUsage=clientAuth
make client P-521 p521 extendedKeyUsage=clientAuth
mkdir impostor && cd impostor && make p521 P-521 p521 $authority
sleep 1
"#;

/// The server notices that its files have changed.
fn serve(ns: &Namespace, name: &str) {
    let made = |suffix: &str| fs::read_to_string(ns.hrtop.home().join(format!("{name}.{suffix}"))).unwrap();
    let address = text(&ns.plane.config()["clusters"][0]["cluster"]["server"]).replace("https://", "");
    wait_until("the server to show the certificate", || {
        for suffix in ["key", "crt"] {
            fs::write(plane_file(ns, &format!("certs/apiserver.{suffix}")), made(suffix)).unwrap();
        }
        let shown = run_in_shell(&ns.hrtop, &format!("sleep 0.1; openssl s_client -connect {address} </dev/null"));
        shown.stdout.contains(&made("crt"))
    });
}

#[test]
#[ignore = "needs a control plane"]
fn unusual_keys_and_authorities_are_checked_as_by_kubectl() {
    let ns = Namespace::on(&ControlPlane::private(Crds::None), "shop");
    store(&ns, &["web"]);
    run_in_shell(&ns.hrtop, MAKE).ok();
    let file = |name: &str| ns.hrtop.home().join(name);

    fs::copy(file("p521.crt"), plane_file(&ns, "client.crt")).unwrap();
    let login = ["--context=guest", "--token=", "get", "secrets"].map(String::from);
    let identity = [("certificate", "client.crt"), ("key", "client.key")];
    let identity = identity.map(|(flag, name)| format!("--client-{flag}={}", file(name).display()));
    let words = Vec::from_iter(login.iter().chain(&identity).map(String::as_str));
    wait_until("the server to trust the client's authority", || ns.kubectl(&words).code == Some(0));
    let client = Setup::user(json!({"client-certificate": file("client.crt"), "client-key": file("client.key")}));
    assert_like_kubectl(&ns, "a P-521 client", &client, true);

    for (server, authority, works) in [
        ("by-p521", "p521", true),
        ("by-p521", "impostor/p521", false),
        ("by-p384", "p384", true),
        ("by-p256", "p256", true),
        ("large-key", "p256", true),
        ("large-key", "large-key", true),
        ("own", "own", true),
        ("own", "p256", false),
        ("own-expired", "own-expired", false),
        ("own-elsewhere", "own-elsewhere", false),
        ("own-for-clients", "own-for-clients", false),
    ] {
        serve(&ns, server);
        let setup = Setup::cluster(json!({"certificate-authority": file(&format!("{authority}.crt"))}));
        assert_like_kubectl(&ns, &format!("{server} with {authority}"), &setup, works);
    }
}
