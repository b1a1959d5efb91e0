//! The loopback address that a browser is sent back to.

use std::collections::HashMap;
use std::io;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::types::error::Error;
use crate::util::text::one_line;

const LONGEST_REQUEST: u64 = 64 << 10;
const RECEIVED: &str = "You can close this page, and go back to deputize.";
const STRANGE: &str = "This is not the sign-in that deputize waits for.";

/// The parameters of the address that the browser came back with.
pub type Parameters = HashMap<String, String>;

pub struct Redirect {
    listener: TcpListener,
    pub port: u16,
}

impl Redirect {
    /// Listens on this port, or on any.
    pub async fn listen(port: Option<u16>) -> io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port.unwrap_or(0))).await?;
        Ok(Self { port: listener.local_addr()?.port(), listener })
    }

    /// The authorization code, from the browser or from the address that the user has `pasted`.
    pub async fn code(
        &self,
        state: &str,
        pasted: impl Future<Output = String>,
    ) -> Result<(String, Parameters), Error> {
        let mut parameters = tokio::select! {
            came = self.wait(state) => came.map_err(Error::failed)?,
            address = pasted => Self::read(&address, state)
                .ok_or_else(|| Error::usage("that address is not the end of this sign-in. Sign in again, and paste the whole address of the page that fails to load"))?,
        };
        let Some(code) = parameters.remove("code") else {
            let why = parameters.get("error_description").or(parameters.get("error"));
            let why = one_line(why.map_or("no reason was given", String::as_str), 300);
            return Err(Error::failed(format!("the sign-in was refused: {why}")));
        };
        Ok((code, parameters))
    }

    /// Waits for the request that carries `state`. Any page can send others, and they end nothing.
    async fn wait(&self, state: &str) -> io::Result<Parameters> {
        // Browsers open connections that they never use.
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => open.push(answer(accepted?.0, state)),
                Some(answered) = open.next() => if let Some(parameters) = answered {
                    return Ok(parameters);
                },
            }
        }
    }

    /// The parameters of an address or a request's target, if it carries `state`.
    fn read(address: &str, state: &str) -> Option<Parameters> {
        let query = address.trim().split('#').next()?.split_once('?')?.1;
        let parameters: Parameters =
            url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        (parameters.get("state")? == state).then_some(parameters)
    }
}

async fn answer(mut stream: TcpStream, state: &str) -> Option<Parameters> {
    let mut lines = BufReader::new((&mut stream).take(LONGEST_REQUEST)).lines();
    let request = lines.next_line().await.ok()??;
    // Closing with headers unread would reset the connection.
    while !lines.next_line().await.ok()??.is_empty() {}
    let parameters = Redirect::read(request.split(' ').nth(1)?, state);
    let (status, text) =
        if parameters.is_some() { ("200 OK", RECEIVED) } else { ("404 Not Found", STRANGE) };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{text}",
        text.len()
    );
    // The code is good even if the browser has gone.
    let _ = stream.write_all(response.as_bytes()).await;
    parameters
}
