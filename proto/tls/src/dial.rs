//! Opening a TCP connection without letting a slow resolver hold anything up.
//!
//! A look-up cannot be cancelled. On the runtime's blocking threads, those for a dead node's name would
//! pile up and starve the reads of the disk. So each has a thread of its own, and all who dial one host
//! share it.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Mutex, PoisonError};

use http::Uri;
use tokio::net::TcpStream;
use tokio::sync::watch;

type Found = Result<Vec<IpAddr>, String>;

static UNDER_WAY: Mutex<BTreeMap<String, watch::Receiver<Option<Found>>>> =
    Mutex::new(BTreeMap::new());

pub(crate) fn host_of(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub(crate) async fn dial(uri: &Uri) -> io::Result<TcpStream> {
    let (host, port) = (host_of(uri), uri.port_u16().unwrap_or_default());
    let addresses = match host.parse() {
        Ok(address) => vec![address],
        Err(_) => {
            let mut answer = look_up(host, ask_the_system)?;
            let found = answer.wait_for(Option::is_some).await.map_err(io::Error::other)?;
            found.clone().expect("it was waited for").map_err(io::Error::other)?
        }
    };
    let addresses = Vec::from_iter(addresses.into_iter().map(|it| SocketAddr::new(it, port)));
    let socket = TcpStream::connect(&*addresses).await?;
    socket.set_nodelay(true).map(|()| socket)
}

fn look_up(
    host: &str,
    ask: impl FnOnce(&str) -> Found + Send + 'static,
) -> io::Result<watch::Receiver<Option<Found>>> {
    let all = || UNDER_WAY.lock().unwrap_or_else(PoisonError::into_inner);
    let mut under_way = all();
    if let Some(answer) = under_way.get(host) {
        return Ok(answer.clone());
    }
    let ((tell, answer), name) = (watch::channel(None), host.to_owned());
    std::thread::Builder::new().name("look-up".into()).spawn(move || {
        let found = ask(&name);
        all().remove(&name);
        tell.send_replace(Some(found));
    })?;
    under_way.insert(host.to_owned(), answer.clone());
    Ok(answer)
}

fn ask_the_system(host: &str) -> Found {
    let found = (host, 0).to_socket_addrs().map_err(|error| error.to_string())?;
    Ok(found.map(|address| address.ip()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn those_who_dial_one_host_share_a_look_up_but_not_an_old_answer() {
        let (release, released) = std::sync::mpsc::channel();
        look_up("slow", move |_| Err(released.recv().unwrap())).unwrap();
        let mut second = look_up("slow", |_| Ok(Vec::new())).unwrap();
        release.send("no answer".to_owned()).unwrap();
        assert_eq!(*second.wait_for(Option::is_some).await.unwrap(), Some(Err("no answer".into())));

        let mut later = look_up("slow", |_| Ok(Vec::new())).unwrap();
        assert_eq!(*later.wait_for(Option::is_some).await.unwrap(), Some(Ok(Vec::new())));
    }
}
