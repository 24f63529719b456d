//! The responses that the proxy gives its clients.

use std::io;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::StatusCode;
use hyper::body::{Frame, Incoming};
use hyper::header::{self, HeaderValue};

use crate::policy::Failure;

type ResponseBody = UnsyncBoxBody<Bytes, io::Error>;
pub(crate) type Response = hyper::Response<ResponseBody>;

/// What polling a response's body gives: a frame, an error, or `None` at its end.
pub(crate) type NextFrame = Option<io::Result<Frame<Bytes>>>;

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// A body that is all in memory.
pub(crate) fn full_body(text: impl Into<Bytes>) -> ResponseBody {
    Full::new(text.into()).map_err(|never| match never {}).boxed_unsync()
}

/// A server's response, to be streamed to the client unchanged.
pub(crate) fn pass_through(response: hyper::Response<Incoming>) -> Response {
    response.map(|body| body.map_err(io::Error::other).boxed_unsync())
}

pub(crate) fn text_response(status: StatusCode, text: impl Into<Bytes>) -> Response {
    let mut response = Response::new(full_body(text));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(PLAIN_TEXT));
    response
}

/// The response that tells a client why its request failed.
pub(crate) fn failure_response(failure: &Failure) -> Response {
    let (status, text) = describe(failure);
    text_response(status, text)
}

/// The same response as bytes, for a connection that hyper is not serving.
pub(crate) fn raw_failure_response(failure: &Failure) -> Vec<u8> {
    let (status, text) = describe(failure);
    let headers = format!("content-type: {PLAIN_TEXT}\r\ncontent-length: {}", text.len());
    format!("HTTP/1.1 {status}\r\n{headers}\r\nconnection: close\r\n\r\n{text}").into()
}

fn describe(failure: &Failure) -> (StatusCode, String) {
    match failure {
        Failure::Denied(denial) => (StatusCode::FORBIDDEN, format!("{}\n", denial.refusal())),
        Failure::Unreachable(target, error) => {
            let error = records::escape(&error.to_string());
            let text = format!("Airlock allows {target}, and could not reach it: {error}\n");
            (StatusCode::BAD_GATEWAY, text)
        }
    }
}
