//! Finds the values that a name marks as secret, as in `DB_PASSWORD=x` or `--token x`.
//!
//! This is only for text that has to be copied or shown. What comes from a Secret or an env file is
//! secret whatever its name.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

/// A name looks secret if one of its words ends in one of these. The end of a word counts because
/// names often run words together, as `PGPASSWORD` and `APIKEY` do. The start does not, because of
/// `AUTHOR` and `KEYBOARD`. `TOKENS` is absent since it is usually a count, as in `MAX_TOKENS`.
const SECRET_WORDS: &str = "AUTH AUTHORIZATION COOKIE CREDENTIAL CREDENTIALS KEY KEYS PASS PASSPHRASE \
    PASSW PASSWD PASSWORD PASSWORDS PWD SECRET SECRETS TOKEN";
/// Words that end in one of [`SECRET_WORDS`] only by chance.
const HARMLESS_WORDS: &str = "BYPASS COMPASS HOTKEY HOTKEYS MONKEY OLDPWD TURKEY TURNKEY VALKEY";
/// The words after which `TOKENS` means a list of secrets and not a count, as in `API_TOKENS`.
const KINDS_OF_TOKEN: &str = "ACCESS API BEARER REFRESH";
/// A name that ends in one of these is a setting about a secret, as `PASSWORD_FILE` and
/// `AUTH_METHOD` are. A made-up value there would keep the program from starting.
const SETTING_WORDS: &str = "ADDR ADDRESS AGE ALGORITHM BACKEND BITS CONVERTER COUNT DATABASE DAYS \
    DESERIALIZER DIR DISABLED DOMAIN DURATION ENABLED ENCRYPTION ENDPOINT EXPIRATION EXPIRY FILE \
    FORMAT HOST HOURS INTERVAL ISSUER LENGTH LEVEL LIFETIME LIMIT MECHANISM METHOD MINUTES MODE MS \
    NAME NAMESPACE PATH PLUGIN PORT PREFIX PROVIDER SECONDS SERIALIZER SERVER SERVICE SIZE STDIN \
    TIMEOUT TTL TYPE URI URL USER USERNAME";
/// The values that choose a behaviour, as in `ALLOW_EMPTY_PASSWORD=yes` and `--auth=trust`.
const CHOICES: &str = "0 1 disabled enabled false md5 no none null off on optional peer required \
    scram-sha-256 true trust yes";
/// The first words of flags that take no value, such as `--no-password`.
const SWITCH_WORDS: &str = "ALLOW ASK DISABLE ENABLE NO SKIP USE WITH WITHOUT";

const HIDDEN: &str = "***";

/// A secret value in a text.
pub struct NamedSecret {
    /// The name that marks the value as secret.
    pub name: String,
    pub span: Range<usize>,
}

/// Returns `command_line` with stars for the value of each secret-named flag and `NAME=VALUE` word,
/// and for each URL's password.
pub fn hide_secrets(command_line: &str) -> String {
    with_stars(command_line, &secrets_in_line(command_line))
}

/// Does what [`hide_secrets`] does, for a command that is already split into words.
pub fn hide_secrets_in_words(words: &[impl AsRef<str>]) -> Vec<String> {
    let found = words.iter().zip(secrets_in_words(words));
    found.map(|(word, secrets)| with_stars(word.as_ref(), &secrets)).collect()
}

fn with_stars(text: &str, secrets: &[NamedSecret]) -> String {
    let mut shown = String::new();
    let mut end = 0;
    for secret in secrets {
        shown.extend([&text[end..secret.span.start], HIDDEN]);
        end = secret.span.end;
    }
    shown + &text[end..]
}

/// Returns the secrets in the value of the environment variable `name`.
pub fn secrets_in_variable(name: &str, value: &str) -> Vec<NamedSecret> {
    // Whoever knows a webhook's address may call it.
    let is_a_webhook = value.starts_with("https://")
        && (name.to_uppercase().contains("WEBHOOK") || value.contains("://hooks."));
    if (is_secret_name(name) || is_a_webhook) && may_be_secret(value) {
        return vec![NamedSecret { name: name.to_owned(), span: 0..value.len() }];
    }
    secrets_in_line(value)
}

/// Returns the secrets in each word of a command. A word may be a whole script, as after `sh -c`.
pub fn secrets_in_words(words: &[impl AsRef<str>]) -> Vec<Vec<NamedSecret>> {
    let mut found = Vec::new();
    let mut previous = "";
    let program = words.first().map_or("", AsRef::as_ref);
    for word in words.iter().map(AsRef::as_ref) {
        let (name, start) = match word.split_once('=') {
            Some((flag, _)) if is_flag(flag) => (flag, flag.len() + 1),
            _ if word.starts_with("-p")
                && (program.contains("mysql") || program.contains("mariadb")) =>
            {
                ("password", 2)
            }
            _ if program.ends_with("curl")
                && matches!(previous, "-u" | "--user")
                && let Some(colon) = word.find(':') =>
            {
                ("password", colon + 1)
            }
            _ if takes_next_word(previous) && !word.starts_with('-') => (previous, 0),
            _ => ("", 0),
        };
        found.push(if is_secret_name(name) && may_be_secret(&word[start..]) {
            vec![NamedSecret { name: name.to_owned(), span: start..word.len() }]
        } else {
            secrets_in_line(word)
        });
        previous = word;
    }
    found
}

/// Returns the secrets in a script or a command line, in order. Quotes are not matched up across
/// the text, so a command inside another's quotes is searched like any other.
pub fn secrets_in_line(text: &str) -> Vec<NamedSecret> {
    let mut found = secrets_after_names(text);
    found.extend(secrets_in_idioms(text));
    found.sort_by_key(|secret| secret.span.start);
    found.dedup_by(|later, earlier| {
        let overlaps = later.span.start < earlier.span.end;
        if overlaps {
            earlier.span.end = earlier.span.end.max(later.span.end);
        }
        overlaps
    });
    found
}

/// Finds the secrets in JSON, and in the spellings that some well-known programs have of their own.
fn secrets_in_idioms(text: &str) -> impl Iterator<Item = NamedSecret> {
    static IDIOMS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
        [
            r#"\\?"(?<name>[\w.-]+)\\?"\s*:\s*\\?"(?<value>[^"\\]+)"#,
            r#"\bcurl\b[^;&|\n]{0,300}\s(-u\s*|--user[ =])["']?[^\s:]+:(?<value>[^\s"';]+)"#,
            r#"\b(mysql|mariadb)[\w-]*\s([^;&|\n]{0,300}\s)?-p["']?(?<value>[^\s"';]+)"#,
            r"\w:(?<value>[^\s:@]+)@(tcp|unix)\(",
            // People leave a `/` in a database's password, though no URL may have one there.
            r"\b(postgres(ql)?|mysql|mongodb|redis|amqp)[\w+]*://[\w.-]*:(?<value>[^\s@/]*[^\s@/\d][^\s@/]*/[^\s@]*)@",
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let matches = IDIOMS.iter().flat_map(|idiom| idiom.captures_iter(text));
    matches.filter_map(|found| {
        let name = found.name("name").map_or("password", |name| name.as_str());
        let value = found.name("value").filter(|value| may_be_secret(value.as_str()))?;
        // A bare `key` in JSON is far more often the name of an entry.
        (is_secret_name(name) && name != "key")
            .then(|| NamedSecret { name: name.to_owned(), span: value.range() })
    })
}

fn secrets_after_names(text: &str) -> Vec<NamedSecret> {
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(gap) = text[at..].find(is_in_name) {
        let start = at + gap;
        at = text[start..].find(|c| !is_in_name(c)).map_or(text.len(), |length| start + length);
        let (before, name, after) = (&text[..start], &text[start..at], &text[at..]);
        let (name, span) = match after.strip_prefix("://") {
            Some(address) => ("password", password_in(name, address).map(|span| shift(span, 3))),
            None => (name, value_after(before, name, after)),
        };
        if let Some(span) = span.filter(|span| may_be_secret(&after[span.clone()])) {
            let span = shift(span, at);
            at = span.end;
            found.push(NamedSecret { name: name.to_owned(), span });
        }
    }
    found
}

/// Returns where in `after` the value of `name` stands, if that name marks a secret.
fn value_after(before: &str, name: &str, after: &str) -> Option<Range<usize>> {
    let is_header = name.eq_ignore_ascii_case("authorization") || name.starts_with("X-");
    let value = if let Some(value) = after.strip_prefix('=') {
        // A bare `key=` is far more often a script's own variable, or an argument of a sort.
        let is_code = value.starts_with('=') || (name == "key" && !before.ends_with(['?', '&']));
        if is_code { None } else { Some(value) }?
    } else if is_header && let Some(value) = after.strip_prefix(':') {
        value.trim_start().trim_start_matches("Bearer ").trim_start_matches("Basic ")
    } else if takes_next_word(name) && after.starts_with([' ', '\t']) {
        let value = after.trim_start_matches([' ', '\t']);
        Some(value.strip_prefix("\\\n").map_or(value, str::trim_start))
            .filter(|value| !value.starts_with(['-', '#']))?
    } else {
        return None;
    };
    if !is_secret_name(name) {
        return None;
    }
    let start = after.len() - value.len();
    let until = |text: &str, quote: &str| text.find(quote).unwrap_or(text.len());
    for quote in ["\\\"", "\"", "'"] {
        if let Some(inside) = value.strip_prefix(quote) {
            return Some(shift(0..until(inside, quote), start + quote.len()));
        }
        if is_flag(name) && after.starts_with('=') && before.ends_with(quote) {
            return Some(shift(0..until(value, quote), start));
        }
    }
    let length = value.find(|c: char| c.is_whitespace() || ";&|<>()[\"'`".contains(c));
    let (word, rest) = value.split_at(length.unwrap_or(value.len()));
    // A bracket shows that the value is computed, as in `token=$(cat f)` or `password=env["P"]`.
    let is_computed = rest.starts_with(['(', '[']);
    if is_computed { None } else { Some(shift(0..word.trim_end_matches('\\').len(), start)) }
}

/// Returns where a URL's password stands in `address`, the text that follows its `://`.
fn password_in(scheme: &str, address: &str) -> Option<Range<usize>> {
    // A `#` does not end it, since many database drivers take one unescaped in a password.
    let ends_authority = |c: char| matches!(c, '/' | '?' | '"') || c.is_whitespace();
    let (login, _host) = address.split(ends_authority).next()?.rsplit_once('@')?;
    match login.split_once(':') {
        Some((user, _)) => Some(user.len() + 1..login.len()),
        // On the web, a login with no password is a token.
        None => scheme.starts_with("http").then_some(0..login.len()),
    }
}

fn shift(span: Range<usize>, by: usize) -> Range<usize> {
    span.start + by..span.end + by
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

fn is_flag(word: &str) -> bool {
    word.starts_with('-') && word.chars().all(is_in_name)
}

fn takes_next_word(word: &str) -> bool {
    is_flag(word) && words_of(word).first().is_some_and(|first| !is_among(SWITCH_WORDS, first))
}

/// Says whether `value` could give something away. A choice, the path of a file and a reference to
/// a shell's variable cannot.
fn may_be_secret(value: &str) -> bool {
    static PATH_OR_REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        let path = r"^\.{0,2}(/[a-z0-9_.-]+)+/?$|^[\w./-]+\.(crt|json|key|pem)$";
        let reference = r"^\$\w+$|\$[({]|\$[A-Z_]{2}[A-Z0-9_]*\b";
        Regex::new(&format!("{path}|{reference}")).expect("a valid pattern")
    });
    !value.is_empty()
        && !is_among(CHOICES, &value.to_ascii_lowercase())
        && !PATH_OR_REFERENCE.is_match(value)
}

/// Says whether the name of a variable or a flag marks its value as secret.
pub fn is_secret_name(name: &str) -> bool {
    let words = words_of(name);
    let is_secret_word = |word: &String| {
        let has_secret_end = SECRET_WORDS.split(' ').any(|secret| word.ends_with(secret));
        word == "PAT" || (has_secret_end && !is_among(HARMLESS_WORDS, word))
    };
    let is_list_of_tokens =
        |pair: &[String]| is_among(KINDS_OF_TOKEN, &pair[0]) && pair[1] == "TOKENS";
    (words.iter().any(is_secret_word) || words.windows(2).any(is_list_of_tokens))
        && words.last().is_some_and(|last| !is_among(SETTING_WORDS, last))
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Splits a name into upper-case words. A word ends at anything that is not a letter, and where
/// lower case changes to upper case, as in `secretValue`.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for character in name.chars() {
        if follows_lower_case && character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character.to_ascii_uppercase());
        follows_lower_case = character.is_ascii_lowercase();
    }
    let words = spaced.split(|c: char| !c.is_ascii_alphabetic());
    words.filter(|word| !word.is_empty()).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_secrets_are_recognised() {
        let names = "DB_PASSWORD PGPASSWORD MYSQL_PASSWD API_KEY APIKEY API_KEYS GITHUB_TOKEN TOKEN2 \
            API_TOKENS SECRET_KEY_BASE REDISCLI_AUTH AUTHORIZATION AWS_CREDENTIALS secretValue \
            db.password DB_PASS MYSQL_PWD GH_PAT --requirepass";
        for name in names.split_whitespace() {
            assert!(is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn a_part_of_a_word_or_a_setting_does_not_make_a_secret() {
        let names = "MAX_TOKENS maxTokens TOKENIZERS_PARALLELISM AUTHOR GIT_AUTHOR_NAME KEYBOARD \
            KEYCLOAK_URL VALKEY_HOST SECRETARY PASSWORDLESS _ COMPAT PASSWORD_FILE AUTH_METHOD";
        for name in names.split_whitespace() {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    /// Each secret stands between `«` and `»`.
    #[test]
    fn only_the_secrets_of_a_line_are_hidden() {
        let marked = Regex::new("«[^»]*»").unwrap();
        for line in [
            "tool --token=«é1» --password «b» -v; PGPASSWORD=«c» psql",
            "sh -c 'tool --token «a»' && sh -c \"tool --token=\\\"«a b»\\\"\"",
            "tool --token '«a b»' \"--password=«c d»\" --api-key \\\n  «e»",
            "helm template c --set db.password=«a» -f {} && java -Ddb.password=«pa$word»",
            "curl -H 'Authorization: Bearer «a»' 'https://«b»@host/?key=«c»&page=2'",
            "postgres://user:«p#w»@host/db redis://:«p@ss:word»@host Account=a;AccountKey=«b==»",
            r#"{"db": {"password":"«a b»", "user": "app", "key": "k"}} root:«c»@tcp(db:3306)/app"#,
            "curl -s -u admin:«a» host; mysqladmin ping -p«b»; mysql -h db -p; mkdir -pv a",
            "postgres://app:«a/b#c»@db/app redis://cache:6379/a@b",
            "ssh://git@host:22/repo postgres://user:@host http://host:80/@me http://h?mail=a@b",
            "initdb --auth=scram-sha-256 --password-file f --tls-key /etc/tls/a --key a.pem",
            "psql --no-password shop; mongod --auth --quiet; tool --token",
            "tool --token=$TOKEN --password \"${P}\" --key=$(cat f) --auth \"me:$PW\"",
            "sorted(a, key=len); connect(password=env['P']); token==other",
        ] {
            let hidden = hide_secrets(&line.replace(['«', '»'], ""));
            assert_eq!(hidden, marked.replace_all(line, HIDDEN));
        }
    }

    #[test]
    fn a_word_of_a_command_is_hidden_whole() {
        let words = ["t", "--token", "a b", "--password=c;d", "--auth", "-c", "TOKEN=e run"];
        let hidden = ["t", "--token", "***", "--password=***", "--auth", "-c", "TOKEN=*** run"];
        assert_eq!(hide_secrets_in_words(&words), hidden);
        assert_eq!(hide_secrets_in_words(&["mysqladmin", "ping", "-pa"])[2], "-p***");
        assert_eq!(hide_secrets_in_words(&["curl", "-u", "me:a"])[2], "me:***");
    }
}
