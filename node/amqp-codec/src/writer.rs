//! Appends encoded values.

use crate::Item;
use crate::code::*;

/// Counts what it writes, for the list or map that it is filling.
pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    count: u32,
}

macro_rules! fixed {
    ($($name:ident($type:ty) = $code:ident;)*) => {$(
        #[inline]
        pub fn $name(&mut self, value: $type) -> &mut Self {
            self.value($code, &value.to_be_bytes())
        }
    )*};
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, count: 0 }
    }

    /// What `write` writes.
    pub fn encode(write: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
        let mut out = Vec::new();
        write(&mut Writer::new(&mut out));
        out
    }

    fixed! {
        ubyte(u8) = UBYTE;
        ushort(u16) = USHORT;
        uint(u32) = UINT;
        ulong(u64) = ULONG;
        short(i16) = SHORT;
        int(i32) = INT;
        long(i64) = LONG;
        double(f64) = DOUBLE;
        timestamp(i64) = TIMESTAMP;
        uuid(u128) = UUID;
    }

    pub fn null(&mut self) -> &mut Self {
        self.value(NULL, &[])
    }

    pub fn nulls(&mut self, count: usize) -> &mut Self {
        (0..count).fold(self, |writer, _| writer.null())
    }

    pub fn flag(&mut self, flag: bool) -> &mut Self {
        self.value(if flag { TRUE } else { FALSE }, &[])
    }

    pub fn binary(&mut self, bytes: &[u8]) -> &mut Self {
        self.variable(BINARY_8, BINARY, bytes)
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        self.variable(STRING_8, STRING, text.as_bytes())
    }

    pub fn symbol(&mut self, text: &str) -> &mut Self {
        self.variable(SYMBOL_8, SYMBOL, text.as_bytes())
    }

    /// The `value` as `write` writes it, or else null.
    pub fn maybe<T>(
        &mut self,
        value: Option<T>,
        write: impl FnOnce(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        match value {
            Some(value) => write(self, value),
            None => self.null(),
        }
    }

    /// Copies a value that has been read.
    #[inline]
    pub fn item(&mut self, Item { descriptor, code, data }: Item<'_>) -> &mut Self {
        if !descriptor.is_empty() {
            self.out.push(DESCRIBED);
            self.out.extend_from_slice(descriptor);
        }
        self.value(code, data)
    }

    /// Says what the next value means. Python's SDK reads only the short form where that fits.
    pub fn described(&mut self, descriptor: u64) -> &mut Self {
        match u8::try_from(descriptor) {
            Ok(short) => self.out.extend([DESCRIBED, ULONG_8, short]),
            Err(_) => {
                self.out.extend([DESCRIBED, ULONG].into_iter().chain(descriptor.to_be_bytes()))
            }
        }
        self
    }

    pub fn list(&mut self, fill: impl FnOnce(&mut Writer<'_>)) -> &mut Self {
        self.compound(LIST, fill)
    }

    /// `fill` writes keys and values in turn.
    pub fn map(&mut self, fill: impl FnOnce(&mut Writer<'_>)) -> &mut Self {
        self.compound(MAP, fill)
    }

    pub fn symbols<'t>(&mut self, texts: impl IntoIterator<Item = &'t str>) -> &mut Self {
        self.texts(SYMBOL, texts)
    }

    pub fn strings<'t>(&mut self, texts: impl IntoIterator<Item = &'t str>) -> &mut Self {
        self.texts(STRING, texts)
    }

    pub fn longs(&mut self, numbers: impl IntoIterator<Item = i64>) -> &mut Self {
        self.array(LONG, numbers, |out, number| out.extend(number.to_be_bytes()))
    }

    pub fn timestamps(&mut self, times: impl IntoIterator<Item = i64>) -> &mut Self {
        self.array(TIMESTAMP, times, |out, time| out.extend(time.to_be_bytes()))
    }

    fn texts<'t>(&mut self, code: u8, texts: impl IntoIterator<Item = &'t str>) -> &mut Self {
        self.array(code, texts, |out, text| {
            out.extend((text.len() as u32).to_be_bytes().iter().chain(text.as_bytes()))
        })
    }

    /// Null if it is empty, which Python's SDK could not read.
    fn array<T>(
        &mut self,
        code: u8,
        values: impl IntoIterator<Item = T>,
        put: impl Fn(&mut Vec<u8>, T),
    ) -> &mut Self {
        let mut values = values.into_iter().peekable();
        if values.peek().is_none() {
            return self.null();
        }
        self.compound(ARRAY, |array| {
            array.out.push(code);
            for value in values {
                put(array.out, value);
                array.count += 1;
            }
        })
    }

    #[inline]
    fn compound(&mut self, code: u8, fill: impl FnOnce(&mut Writer<'_>)) -> &mut Self {
        self.value(code, &[0; 8]);
        let (start, mut members) = (self.out.len(), Writer::new(self.out));
        fill(&mut members);
        let (count, size) = (members.count, (self.out.len() - start + 4) as u32);
        self.out[start - 8..start - 4].copy_from_slice(&size.to_be_bytes());
        self.out[start - 4..start].copy_from_slice(&count.to_be_bytes());
        self
    }

    #[inline]
    fn variable(&mut self, short: u8, long: u8, bytes: &[u8]) -> &mut Self {
        match u8::try_from(bytes.len()) {
            Ok(len) => self.value(short, &[len]),
            Err(_) => self.value(long, &(bytes.len() as u32).to_be_bytes()),
        };
        self.out.extend_from_slice(bytes);
        self
    }

    #[inline]
    fn value(&mut self, code: u8, data: &[u8]) -> &mut Self {
        self.out.push(code);
        self.out.extend_from_slice(data);
        self.count += 1;
        self
    }

    /// A list of `N` fields: each as `replace` writes it, or else as it is in `old`.
    pub fn revised_list<const N: usize>(
        &mut self,
        old: Item<'_>,
        mut replace: impl FnMut(&mut Writer<'_>, usize),
    ) -> &mut Self {
        self.list(|list| {
            for (at, field) in old.fields::<N>().into_iter().enumerate() {
                replace(list, at);
                if list.count as usize == at {
                    list.item(field);
                }
            }
        })
    }

    /// A map of the entries of `old` whose keys are not `dropped`, and of those that `add` writes.
    pub fn revised_map(
        &mut self,
        old: Item<'_>,
        dropped: impl Fn(&str) -> bool,
        add: impl FnOnce(&mut Writer<'_>),
    ) -> &mut Self {
        self.map(|map| {
            for (key, value) in old.entries().filter(|(key, _)| !key.text().is_some_and(&dropped)) {
                map.item(key).item(value);
            }
            add(map);
        })
    }
}
