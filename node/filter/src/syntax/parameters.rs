//! The values of `@names`, which become constants.

use foldhash::HashMap;
use tercet_model::{Parameter, Sql};
use unicase::UniCase;

use crate::datum::Datum;
use crate::fault::Cause;
use crate::limits::MAX_EXPANDED_BYTES;

pub(super) struct Parameters<'a> {
    /// `None` for a name that is given in several spellings.
    values: HashMap<UniCase<&'a str>, Option<&'a Parameter>>,
    expanded_bytes: usize,
}

impl<'a> Parameters<'a> {
    pub(super) fn new(sql: &'a Sql) -> Self {
        let mut values = HashMap::default();
        for (name, value) in &sql.parameters {
            let name = UniCase::new(name.strip_prefix('@').unwrap_or(name));
            values.entry(name).and_modify(|value| *value = None).or_insert(Some(value));
        }
        Self { values, expanded_bytes: sql.text.len() }
    }

    pub(super) fn expand(&mut self, name: &'a str) -> Result<Datum<'static>, Cause> {
        let value = match self.values.get(&UniCase::new(name)) {
            Some(Some(Parameter::Value(value))) => Datum::from(value),
            Some(Some(Parameter::Duration(duration))) => Datum::from(*duration),
            Some(None) => return Err("the parameter is given more than once".into()),
            None => return Err("the parameter has no value".into()),
        };
        self.expanded_bytes += value.size();
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            return Err(format!(
                "with its parameters written out, it takes more than {MAX_EXPANDED_BYTES} bytes"
            ));
        }
        Ok(value.into_owned())
    }
}
