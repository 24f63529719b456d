//! A request to a host that has a credential, whose response must therefore be masked.

use http_body_util::{Either, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap};
use hyper::{Request, StatusCode};
use records::StreamFilter;

use super::masked_body::mask_headers;
use super::masked_response;
use super::pools::{Destination, RequestBody};
use super::range::{self, RangePlan, Treatment};
use crate::http::Response;
use crate::policy::{Failure, RangeRefusal, RouteRefusal};

/// What must be remembered of a request in order to mask its response.
pub(super) struct MaskedRequest {
    plan: RangePlan,
    /// Whether the client asked for a range, even if the whole object was fetched in the end.
    has_range: bool,
    /// Whether the client's `Accept-Encoding` offered to undo compression.
    client_decompresses: bool,
}

impl MaskedRequest {
    /// Sends `request`, changed so that its response can be masked.
    pub(super) async fn send(
        destination: &Destination<'_>,
        request: Request<RequestBody>,
    ) -> Result<(Self, hyper::Response<Incoming>), Failure> {
        let (mut head, body) = request.into_parts();
        let client_decompresses = accepts_compression(&head.headers);
        masked_response::ask_for_plain_bytes(&mut head.headers);
        let margin = destination.gate.session.mask_margin();
        let plan =
            RangePlan::prepare(&mut head, margin).map_err(|refusal| destination.deny(refusal))?;
        let has_range = plan.is_widened();
        let can_repeat = has_range && body.is_end_stream();
        let spare_head = if can_repeat { Some(head.clone()) } else { None };

        let response = destination.send(Request::from_parts(head, body)).await?;
        if !plan.may_be_unlabelled_part(response.status(), response.headers()) {
            return Ok((Self { plan, has_range, client_decompresses }, response));
        }

        // Only the answer to a request without a range is sure to be the whole object.
        let (doubtful, doubtful_body) = response.into_parts();
        drop(doubtful_body);
        let mut head = spare_head.ok_or_else(|| destination.deny(RangeRefusal::OtherRange))?;
        range::remove_range(&mut head.headers);
        let whole =
            destination.send(Request::from_parts(head, Either::Right(Full::default()))).await?;
        plan.check_range_was_ignored(&doubtful.headers, whole.headers())
            .map_err(|refusal| destination.deny(refusal))?;
        Ok((Self { plan: RangePlan::Whole, has_range, client_decompresses }, whole))
    }

    /// The response for the client: masked, and trimmed to the range that it asked for.
    pub(super) fn respond(
        &self,
        destination: &Destination<'_>,
        mut response: hyper::Response<Incoming>,
        mut filter: Box<dyn StreamFilter>,
    ) -> Result<Response, Failure> {
        let invalid_header = |error| destination.failure(&error);
        let treatment = self.plan.treatment(response.status(), response.headers());
        match treatment.map_err(|refusal| destination.deny(refusal))? {
            Treatment::Forward => {}
            Treatment::ForwardWithoutChecksums => {
                range::remove_body_checksums(response.headers_mut());
            }
            Treatment::Unsatisfiable { total } => {
                return range::unsatisfiable_response(total).map_err(invalid_header);
            }
            Treatment::Trim(selection) => {
                if masked_response::has_unmaskable_framing(response.headers()) {
                    return Err(destination.deny(RouteRefusal::Unmaskable));
                }
                mask_headers(response.headers_mut(), &mut *filter);
                return range::trimmed_response(response, &selection, filter)
                    .map_err(invalid_header);
            }
        }
        if !self.client_decompresses && self.is_compressed_file(&response) {
            return Err(destination.deny(RouteRefusal::StoredCompressed));
        }
        masked_response::mask(response, filter)
            .ok_or_else(|| destination.deny(RouteRefusal::Unmaskable))
    }

    /// Whether the body is a file that is stored compressed. Masking decompresses it, so a client
    /// that expects the stored bytes would save others, and would resume at the wrong place.
    fn is_compressed_file(&self, response: &hyper::Response<Incoming>) -> bool {
        let headers = response.headers();
        let is_file = self.has_range
            || headers.contains_key(header::ETAG)
            || headers.contains_key(header::LAST_MODIFIED)
            || headers.get(header::ACCEPT_RANGES).is_some_and(|unit| unit != "none");
        is_file
            && response.status() == StatusCode::OK
            && range::is_encoded(headers)
            && !response.body().is_end_stream()
    }
}

/// Whether `Accept-Encoding` offers a coding that masking may have to undo.
fn accepts_compression(headers: &HeaderMap) -> bool {
    for value in headers.get_all(header::ACCEPT_ENCODING) {
        let list = String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase();
        for item in list.split(',') {
            let (coding, weight) = item.split_once(';').unwrap_or((item, ""));
            let is_declined = weight.trim().trim_start_matches("q=").parse() == Ok(0.0_f32);
            if matches!(coding.trim(), "gzip" | "x-gzip" | "deflate") && !is_declined {
                return true;
            }
        }
    }
    false
}
