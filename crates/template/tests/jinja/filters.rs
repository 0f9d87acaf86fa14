//! What templates give.

use super::*;

#[test]
fn each_filter_gives_the_known_answer() {
    for (expression, value, expected) in [
        ("db.v | urlencode", "p@ss/w:rd +?#%&=é~._-", "p%40ss%2Fw%3Ard%20%2B%3F%23%25%26%3D%C3%A9~._-"),
        ("{'a b': db.v, 'n': 1} | urlencode", "x&y", "a%20b=x%26y&n=1"),
        ("db.v | urldecode", "a%2Fb+c", "a/b+c"),
        ("db.v | b64encode", "a?>~", "YT8+fg=="),
        ("db.v | b64decode", "YT8+\r\nfg==\n", "a?>~"),
        ("db.v | b64decode", "YT8-fg", "a?>~"),
        ("db.v | quote", "it's $x", r"'it'\''s $x'"),
        ("db.v | md5", "abc", "900150983cd24fb0d6963f7d28e17f72"),
        ("db.v | sha1", "abc", "a9993e364706816aba3e25717850c26c9cd0d89d"),
        ("db.v | sha256", "abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
        ("(db.v | sha512)[:16]", "abc", "ddaf35a193617aba"),
        ("db | tojson", "a\"b\n", r#"{"user": "app", "v": "a\"b\n"}"#),
        ("(db.v | fromjson).a[1] + 1", "\u{feff}{\"a\": [1, 2]}\r\n", "3"),
        (
            "db.v | fromyaml | tojson",
            "\u{feff}a: no\r\nb: 0123\r\nc: 1_0\r\nd: [1, true]",
            r#"{"a": "no", "b": "0123", "c": "1_0", "d": [1, true]}"#,
        ),
        ("{'a': {'b': db.v}} | toyaml", "no", "a:\n  b: \"no\""),
        ("db.v | indent(2)", "a\nb", "a\n  b"),
        ("db.v", "<&>{{ 1 }}\n", "<&>{{ 1 }}\n"),
        ("db.v.strip().split(',') | join('+')", " a,b\n", "a+b"),
        (
            "db.get('nope', 'x') ~ db.get('user') ~ db.keys() | join ~ db.values() | join",
            "1",
            "xappuservapp1",
        ),
        (
            "{'r.example': {'username': db.user, 'password': db.v}} | dockerconfigjson",
            "p:\"",
            r#"{"auths":{"r.example":{"auth":"YXBwOnA6Ig==","password":"p:\"","username":"app"}}}"#,
        ),
    ] {
        assert_eq!(render(&format!("{{{{ {expression} }}}}"), value), expected, "{expression}");
    }
}

#[test]
fn text_keeps_its_line_ends() {
    assert_eq!(
        render("{% for k, v in db.items() %}{{ k }}={{ v }}\r\n{% endfor %}\n", "1"),
        "user=app\r\nv=1\r\n\n"
    );
}

#[test]
fn a_loop_can_be_left() {
    assert_eq!(render("{% for key in db %}{{ key }}{% break %}{% endfor %}", ""), "user");
}

#[test]
fn an_absent_source_can_be_asked_about_in_every_usual_way() {
    let text = "{{ gone.x | default('a') }} {{ gone | default('b') }} {{ 'c' if gone is undefined }} \
                {{ 'd' if not gone }}{{ '!' if gone is defined or gone.x is defined or 'x' in gone }}\
                {% for key in gone %}!{% endfor %}";
    assert_eq!(render(text, ""), "a b c d");
}

#[test]
fn pem_blocks_are_picked_by_label_and_place() {
    let block = |label: &str, body: &str| format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n");
    let [leaf, middle, root] = ["AAAA", "BBBB", "CCCC"].map(|body| block("CERTIFICATE", body));
    let key = block("EC PRIVATE KEY", "DDDD");
    let bundle = format!("\u{feff}Bag Attributes\n{leaf}{key}\n{middle}{root}").replace('\n', "\r\n");
    for (arguments, expected) in [
        ("'CERTIFICATE'", format!("{leaf}{middle}{root}")),
        ("'certificate', 0", leaf),
        ("'CERTIFICATE', skip=1", format!("{middle}{root}")),
        ("'CERTIFICATE', index=-1", root),
        ("'PRIVATE KEY'", key),
    ] {
        assert_eq!(render(&format!("{{{{ db.v | pem({arguments}) }}}}"), bundle.trim_end()), expected);
    }
    assert!(refusal("{{ db.v | pem('CERTIFICATE', 3) }}", &bundle).contains("no block at that index"));
    assert!(refusal("{{ db.v | pem('CERTIFICATE') }}", "text").contains("no CERTIFICATE block"));
}

#[test]
fn a_salt_depends_on_its_place_and_never_on_the_password() {
    let hashes = |owner: &str, password: &str| {
        let mut job = job("{{ db.v | bcrypt(4) }} {{ db.v | bcrypt(cost=4) }}", password.as_bytes());
        job.goal = Goal::Render { owner: owner.to_owned(), room: 200 };
        let both = String::from_utf8(run(&mut InProcess, &job).unwrap()).unwrap();
        assert!(both.split(' ').all(|hash| bcrypt::verify(password, hash).unwrap()));
        both.split(' ').map(|hash| hash[..29].to_owned()).collect::<Vec<_>>()
    };
    let salts = hashes("shop/t", "hunter2");
    // Another derivation would rewrite every salted output, and restart all that reads one.
    assert_eq!(salts[0], "$2a$04$oYijbhVKRifJ0kfVBw8WG.");
    assert_ne!(salts[0], salts[1]);
    assert_eq!(hashes("shop/t", &"x".repeat(72)), salts);
    assert_ne!(hashes("other/t", "hunter2")[0], salts[0]);
}
