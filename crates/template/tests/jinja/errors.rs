//! What templates are refused, and in which words.

use marline_template::jinja::Quick;

use super::*;

const FILTERS: &str = "abs attr('a') b64decode b64encode batch(2) bcrypt bool capitalize count dictsort \
    dockerconfigjson e escape first float format fromjson fromyaml groupby('a') htpasswd('a') indent int items join \
    last length lines list lower map('upper') max md5 min pem('A') pkcs12('a') quote reject replace('a','b') reverse \
    round safe select sha1 sha256 sha512 slice(2) sort split string sum title tojson toyaml trim unique upper \
    urldecode urlencode";

#[test]
fn a_missing_key_never_becomes_text() {
    let others = [
        "db.nope",
        "[db.nope] | map('upper') | join",
        "[1] | chain(db.nope) | join",
        "[1] | zip(db.nope) | join",
        "'a' | trim(db.nope)",
        "'a' | split(db.nope)",
        "db.nope is startingwith('a')",
        "'a' ~ db.nope",
        "[db.nope]",
        "['a', db.nope] | join",
        "['a'] | join(db.nope)",
        "{'a': [db.nope]} | tojson",
        "{'a': db.nope} | toyaml",
        "{'a': db.nope} | urlencode",
        "[db.nope] | string",
        "'%s' | format(db.nope)",
        "'a' | replace('a', db.nope)",
        "'a' | htpasswd(db.nope)",
        "'a' | pkcs12('p', key=db.nope)",
        "'a' | pkcs12(db.nope)",
        "'a' | pkcs12(password=db.nope)",
        "{'r': {'username': 'u', 'password': db.nope}} | dockerconfigjson",
    ];
    let filtered = FILTERS.split(' ').map(|filter| format!("db.nope | {filter}"));
    for expression in filtered.chain(others.map(String::from)) {
        let missing = Cause::Missing { source: "db".into(), key: "nope".into() };
        assert_eq!(error(&format!("{{{{ {expression} }}}}"), "").cause, missing, "{expression}");
    }
    for filter in ["join(attribute='nope')", "join('', 'nope')", "map(attribute='nope') | join"] {
        assert_eq!(refusal(&format!("{{{{ [db] | {filter} }}}}"), ""), "undefined value");
    }
    assert_eq!(render("{{ [db, db] | join('+', attribute='user') }}", ""), "app+app");
}

#[test]
fn no_error_shows_a_value() {
    let others = [
        "(db.v | int) // 0",
        "(db.v | int) ** 99",
        "[1] | map(db.v) | list",
        "[1] | select(db.v) | list",
        "db.v | format(1)",
        "('%' ~ db.v) | format(1)",
        "db[db.v]",
        "db.v.nope()",
        "db.v()",
        "range(db.v)",
        "1 | round(**{db.v: 1})",
        "'a' | bcrypt(db.v | int)",
        "'a' | pem(db.v)",
        "'a' | htpasswd(db.v ~ ':')",
        "('{' ~ db.v) | fromjson",
        "('[' ~ db.v) | fromyaml",
        "('*' ~ db.v) | fromyaml",
        "db.v + 1",
        "-db.v",
    ];
    let filtered = FILTERS.split(' ').map(|filter| format!("db.v | {filter}"));
    let mut errors = 0;
    for expression in filtered.chain(others.map(String::from)) {
        for value in ["hunter2", "739182465"] {
            if let Err(error) =
                run(&mut InProcess, &job(&format!("{{{{ {expression} }}}}"), value.as_bytes()))
            {
                assert!(!format!("{error:?}").contains(value), "{expression}: {error:?}");
                errors += 1;
            }
        }
    }
    assert!(errors > 2 * others.len());
}

#[test]
fn an_error_has_its_line_and_column() {
    for (text, position, expected) in [
        ("a\r\né {{ 1 + }}", (2, 10), "syntax error: unexpected end of variable block"),
        ("\n\n{{ db.v | b64decode }}", (3, 11), "not base64"),
        ("{% if false %}{{ db.v | b64enc }}{% endif %}", (1, 25), "no filter 'b64enc'"),
        ("{{ 1 is prime }}", (1, 9), "no test 'prime'"),
        ("{{ bd.v }}", (1, 4), "'bd' is undefined"),
        ("{{ db.v + 1 }}", (1, 4), "unsupported types string and number"),
        ("{{ db.get('nope') }}", (1, 4), "none has no text"),
        ("{{ db.v | bcrypt(31) }}", (1, 11), "from 4 to 14"),
        ("{{ (db.v * 73) | bcrypt }}", (1, 18), "1 to 72 bytes"),
        ("{{ '' | htpasswd('a') }}", (1, 9), "1 to 72 bytes"),
        ("{{ db.v | htpasswd('a\\nb') }}", (1, 11), "a line break"),
        ("{{ '/w==' | b64decode | tojson }}", (1, 25), "binary"),
    ] {
        assert!(refusal(text, "!").contains(expected), "{text}: {}", refusal(text, "!"));
        assert_eq!(error(text, "!").position, Some(position), "{text}");
    }
}

#[test]
fn there_is_no_way_out() {
    for statement in ["include 'a'", "import 'a' as a", "from 'a' import a", "extends 'a'"] {
        assert!(refusal(&format!("{{% {statement} %}}"), "").contains("unknown statement"));
    }
    for function in ["env", "debug", "now", "lookup"] {
        assert!(refusal(&format!("{{{{ {function}() }}}}"), "").contains("there is no function"));
    }
}

#[test]
fn fuel_ends_the_common_runaways_and_is_shared_by_all_keys() {
    for text in [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% set s = namespace(v='x') %}{% for a in range(99) %}{% set s.v = s.v ~ s.v %}{% endfor %}",
        "{{ 'x' * 99999999 }}",
        "{{ (['x' * 999999] * 9999) | tojson }}",
    ] {
        assert_eq!(error(text, "").cause, Cause::TooMuchWork, "{text}");
    }
    let mut job = job("", b"");
    let costly = "{% set s = 'x' * 9000000 %}";
    job.templates = Cow::Owned(["a", "b", "c", "d", "e"].map(|key| (key.into(), costly.into())).into());
    assert_eq!(InProcess.run(&job).err().unwrap().key, "d");
}

#[test]
fn only_what_cannot_run_away_is_quick() {
    let declines = |text: &str, value: &[u8]| {
        matches!(Quick.run(&job(text, value)), Err(Error { cause: Cause::NotRun(_), .. }))
    };
    let dsn = "{{ db['user'] }}:{{ db.v | urlencode }}{% if gone %}?{{ gone.x | default('') }}{% endif %}";
    assert!(!declines(dsn, b"x"));
    assert!(declines(dsn, &[b'x'; 70_000]));
    for text in [
        "{% for a in db %}{% endfor %}",
        "{% set a = 1 %}",
        "{{ 'x' * 2 }}",
        "{{ [1, 1] }}",
        "{{ range(9) }}",
        "{{ db.v | bcrypt }}",
        "{{ db.v | trim(db.v) }}",
        "{{ db.v.replace('a') }}",
        &format!("{{{{ 1{} }}}}", "~1".repeat(300)),
        &format!("{{{{ 1{} }}}}", "|b64encode".repeat(100)),
    ] {
        assert!(declines(text, b"x"), "{text}");
    }
}
