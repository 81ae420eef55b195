//! The parts of a message.

use crate::{Flaw, Item, Writer};

/// Each with the number that describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Header = 0x70,
    DeliveryAnnotations,
    Annotations,
    Properties,
    ApplicationProperties,
    Data,
    Sequence,
    Value,
    Footer,
}

const ALL: [Section; 9] = {
    use Section::*;
    [
        Header,
        DeliveryAnnotations,
        Annotations,
        Properties,
        ApplicationProperties,
        Data,
        Sequence,
        Value,
        Footer,
    ]
};
const NAMES: [(u64, &str); 9] = [
    (0x70, "amqp:header:list"),
    (0x71, "amqp:delivery-annotations:map"),
    (0x72, "amqp:message-annotations:map"),
    (0x73, "amqp:properties:list"),
    (0x74, "amqp:application-properties:map"),
    (0x75, "amqp:data:binary"),
    (0x76, "amqp:amqp-sequence:list"),
    (0x77, "amqp:amqp-value:*"),
    (0x78, "amqp:footer:map"),
];

/// A message. A section that it lacks is null.
#[derive(Clone, Copy)]
pub struct Sections<'a> {
    pub header: Item<'a>,
    pub delivery_annotations: Item<'a>,
    pub annotations: Item<'a>,
    pub properties: Item<'a>,
    pub application_properties: Item<'a>,
    pub footer: Item<'a>,
    /// The message from the first section of its body on.
    body: &'a [u8],
}

impl<'a> Sections<'a> {
    pub const EMPTY: Sections<'static> = Sections {
        header: Item::NULL,
        delivery_annotations: Item::NULL,
        annotations: Item::NULL,
        properties: Item::NULL,
        application_properties: Item::NULL,
        footer: Item::NULL,
        body: &[],
    };

    /// Checks a message. Its sections may come in any order, as those of Python's SDK do.
    pub fn read(mut message: &'a [u8]) -> Result<Self, Flaw> {
        let (mut sections, mut body_kind) = (Sections::EMPTY, None);
        while !message.is_empty() {
            let from_here = message;
            let (section, item) = next(&mut message, Item::read)?;
            let (slot, fits) = match section {
                Section::Header => (&mut sections.header, item.is_list()),
                Section::DeliveryAnnotations => (&mut sections.delivery_annotations, item.is_map()),
                Section::Annotations => (&mut sections.annotations, item.is_map()),
                Section::Properties => (&mut sections.properties, item.is_list()),
                Section::ApplicationProperties => {
                    (&mut sections.application_properties, item.is_map())
                }
                Section::Footer => (&mut sections.footer, item.is_map()),
                Section::Data if item.bytes().is_none() && !item.is_null() => {
                    return Err(WRONG_TYPE);
                }
                Section::Data | Section::Sequence | Section::Value => {
                    match body_kind.replace(section) {
                        None => sections.body = from_here,
                        Some(earlier) if earlier == section && section != Section::Value => {}
                        Some(_) => return Err("the message has more than one body"),
                    }
                    continue;
                }
            };
            if !fits && !item.is_null() {
                return Err(WRONG_TYPE);
            } else if !std::mem::replace(slot, item).is_null() {
                return Err("the message has a section twice");
            }
        }
        Ok(sections)
    }

    /// The sections of its body, which are all of one kind.
    pub fn body(&self) -> impl Iterator<Item = (Section, Item<'a>)> + use<'a> {
        let mut rest = self.body;
        let sections = std::iter::from_fn(move || next(&mut rest, Item::split_off).ok());
        sections.filter(|(section, _)| {
            matches!(section, Section::Data | Section::Sequence | Section::Value)
        })
    }

    /// Its body, if that is one value. Otherwise null.
    pub fn value(&self) -> Item<'a> {
        self.body()
            .find(|&(section, _)| section == Section::Value)
            .map_or(Item::NULL, |(_, value)| value)
    }

    /// Whether it has a body other than null. An empty one counts.
    pub fn has_body(&self) -> bool {
        self.body().any(|(_, item)| !item.is_null())
    }

    /// Writes the application properties, the body and the footer as they are.
    pub fn write_rest(&self, out: &mut Writer<'_>) {
        out.section(Section::ApplicationProperties, self.application_properties);
        self.write_body_and_footer(out);
    }

    pub(crate) fn write_body_and_footer(&self, out: &mut Writer<'_>) {
        self.body().for_each(|(section, item)| _ = out.start(section).item(item));
        out.section(Section::Footer, self.footer);
    }
}

const WRONG_TYPE: Flaw = "a section of the message has the wrong type";

/// A section's value may be described itself, so its own descriptor is read apart.
#[inline]
fn next<'a>(
    message: &mut &'a [u8],
    read: fn(&mut &'a [u8]) -> Result<Item<'a>, Flaw>,
) -> Result<(Section, Item<'a>), Flaw> {
    const NO_SECTION: Flaw = "the message holds something that is not a section";
    if message.split_off_first() != Some(&crate::code::DESCRIBED) {
        return Err(NO_SECTION);
    }
    let descriptor = Item::split_off(message)?;
    let named = || Some(NAMES.iter().find(|it| Some(it.1) == descriptor.text())?.0);
    let number = descriptor.number().or_else(named);
    let section = ALL.into_iter().find(|&it| Some(it as u64) == number).ok_or(NO_SECTION)?;
    Ok((section, read(message)?))
}

impl Writer<'_> {
    /// Makes the next value a section.
    pub fn start(&mut self, section: Section) -> &mut Self {
        self.described(section as u64)
    }

    /// Copies a section, unless it is null.
    pub fn section(&mut self, section: Section, item: Item<'_>) -> &mut Self {
        if item.is_null() { self } else { self.start(section).item(item) }
    }
}
