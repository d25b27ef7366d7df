//! Decides which environment values look like secrets, and so are not copied into a workload.

use super::outline::MADE_UP_SECRET;

/// A name looks secret if one of its words ends in one of these. The end of a word counts because
/// names often run words together, as `PGPASSWORD` and `APIKEY` do. The start does not, because of
/// `AUTHOR` and `KEYBOARD`. `TOKENS` is absent since it is usually a count, as in `MAX_TOKENS`.
const SECRET_WORDS: [&str; 14] = [
    "AUTH",
    "AUTHORIZATION",
    "CREDENTIAL",
    "CREDENTIALS",
    "KEY",
    "KEYS",
    "PASSPHRASE",
    "PASSW",
    "PASSWD",
    "PASSWORD",
    "PASSWORDS",
    "SECRET",
    "SECRETS",
    "TOKEN",
];

/// Words that end in one of [`SECRET_WORDS`] only by chance.
const HARMLESS_WORDS: [&str; 6] = ["HOTKEY", "HOTKEYS", "MONKEY", "TURKEY", "TURNKEY", "VALKEY"];

/// The words after which `TOKENS` means a list of secrets and not a count, as in `API_TOKENS`.
const KINDS_OF_TOKEN: [&str; 4] = ["ACCESS", "API", "BEARER", "REFRESH"];

/// Returns whether the name of an environment variable suggests that its value is a secret.
pub fn is_secret_name(name: &str) -> bool {
    let words = words_of(name);
    let is_secret_word = |word: &String| {
        SECRET_WORDS.iter().any(|secret| word.ends_with(secret))
            && !HARMLESS_WORDS.contains(&word.as_str())
    };
    let is_list_of_tokens =
        |pair: &[String]| KINDS_OF_TOKEN.contains(&pair[0].as_str()) && pair[1] == "TOKENS";
    words.iter().any(is_secret_word) || words.windows(2).any(is_list_of_tokens)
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

/// Returns whether `value` holds a URL with a password, such as `postgres://user:pw@host/db`.
pub fn has_url_with_password(value: &str) -> bool {
    let after_each_scheme = value.split("://").skip(1);
    after_each_scheme.filter_map(password_in).any(|password| !is_stand_in(password))
}

/// Returns the password of a URL, given the text that follows its `://`.
fn password_in(after_scheme: &str) -> Option<&str> {
    // A `#` does not end it, since many database drivers take one unescaped in a password.
    let ends_authority = |c: char| matches!(c, '/' | '?' | '"') || c.is_whitespace();
    let authority = after_scheme.split(ends_authority).next()?;
    let (user_and_password, _host) = authority.rsplit_once('@')?;
    let (_user, password) = user_and_password.split_once(':')?;
    Some(password)
}

/// Returns whether the password in a URL gives nothing away: it is empty, made up by us, or only a
/// reference to a variable.
fn is_stand_in(password: &str) -> bool {
    let is_between = |start, end| password.starts_with(start) && password.ends_with(end);
    password.is_empty()
        || password == MADE_UP_SECRET
        || is_between("{{", "}}")
        || is_between("$(", ")")
        || is_between("${", "}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_secrets_are_recognised() {
        let names = "DB_PASSWORD PGPASSWORD MYSQL_PASSWD API_KEY APIKEY API_KEYS GITHUB_TOKEN TOKEN2 \
            API_TOKENS SECRET_KEY_BASE REDISCLI_AUTH AUTHORIZATION AWS_CREDENTIALS secretValue db.password";
        for name in names.split_whitespace() {
            assert!(is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn a_part_of_a_word_does_not_make_a_secret() {
        let names = "MAX_TOKENS maxTokens TOKENIZERS_PARALLELISM AUTHOR GIT_AUTHOR_NAME KEYBOARD \
            KEYCLOAK_URL VALKEY_HOST SECRETARY PASSWORDLESS _";
        for name in names.split_whitespace() {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn a_password_is_found_in_any_url_of_a_value() {
        for value in [
            "postgres://user:pw@host/db",
            "redis://:pw@host:6379",
            "postgres://user:p#w@host/db",
            "amqp://user:p@ss:word@host",
            "--cache http://cache:80/ --db jdbc:mysql://user:pw@host",
        ] {
            assert!(has_url_with_password(value), "{value}");
        }
    }

    #[test]
    fn a_url_that_gives_no_password_away_is_no_secret() {
        for value in [
            "postgres://host:5432/db",
            "ssh://git@host:22/repo",
            "postgres://user:@host",
            "http://host:80/@me",
            "http://host:80?mail=a@b",
            r#"{"url":"http://host:80","mail":"a@b"}"#,
            "postgres://user:{{secret_db_password}}@host",
            "postgres://user:$(PASSWORD)@host",
            "user:pw@host",
        ] {
            assert!(!has_url_with_password(value), "{value}");
        }
    }
}
